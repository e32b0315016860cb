"""Every failure, in OpenAI's shape and with its status codes."""

from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from hdgist.errors import CheckpointError, HDGistError

_CODES: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "invalid_api_key",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "request_too_large",
    HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_exceeded",
}


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    status: int = HTTPStatus.BAD_REQUEST
    message, parameter = str(error), None
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, ValidationError):
        first = error.errors()[0]
        parameter = ".".join(map(str, first["loc"])) or None
        message = f"{parameter or 'the body'}: {first['msg']}"
    elif isinstance(error, CheckpointError):
        status = HTTPStatus.SERVICE_UNAVAILABLE
    elif not isinstance(error, HDGistError):
        status, message = HTTPStatus.INTERNAL_SERVER_ERROR, "the server failed; its log says why"
    kind = "invalid_request_error" if status < HTTPStatus.INTERNAL_SERVER_ERROR else "server_error"
    return status, {"error": {"message": message, "type": kind, "param": parameter, "code": _CODES.get(status)}}


async def respond_to_error(request: Request, error: Exception) -> JSONResponse:
    status, body = describe(error)
    return JSONResponse(body, status, getattr(error, "headers", None))
