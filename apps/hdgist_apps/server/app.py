"""The routes, and the guards in front of them."""

import secrets
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hdgist.errors import HDGistError
from hdgist.runtime.caller import ToolCaller

from .chat_request import ChatRequest
from .completions import MODEL_NAME, completion, events
from .errors import respond_to_error
from .explanation import ExplainRequest
from .worker import Worker

PAGE = Path(__file__).parent / "page"
HUNG_UP = 499  # nobody reads it; it is for the log

Body = TypeVar("Body", bound=BaseModel)


def create_app(caller: ToolCaller, *, api_key: str | None, max_queue: int, max_body_bytes: int) -> FastAPI:
    worker = Worker(max_queue)

    async def check_key(request: Request) -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if api_key and not (scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), api_key.encode())):
            message = "the API key is missing or wrong; send it as `Authorization: Bearer KEY`"
            raise HTTPException(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})

    async def read(request: Request, shape: type[Body]) -> Body:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_body_bytes:
                message = f"the request is larger than {max_body_bytes:,} bytes; see --max-body-mb"
                raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        return shape.model_validate_json(body)

    v1 = APIRouter(prefix="/v1", dependencies=[Depends(check_key)])

    @v1.post("/chat/completions")
    async def chat(request: Request) -> Response:
        asked = await read(request, ChatRequest)
        pieces = worker.run(lambda cancel: asked.answer(caller, cancel), request)
        first = await anext(pieces, None)  # before any header, so that a bad request gets its status
        if first is None:
            return Response(status_code=HUNG_UP)
        if asked.stream:
            include_usage = bool(asked.stream_options and asked.stream_options.include_usage)
            return StreamingResponse(events(first, pieces, include_usage), media_type="text/event-stream")
        *_, reply = [first] + [piece async for piece in pieces]
        return JSONResponse(completion(reply))

    @v1.post("/explain")
    async def explain(request: Request) -> Response:
        asked = await read(request, ExplainRequest)
        answers = [answer async for answer in worker.run(lambda cancel: [asked.answer(caller, cancel)], request)]
        return JSONResponse(answers[0]) if answers else Response(status_code=HUNG_UP)

    @v1.get("/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [{"id": MODEL_NAME, "object": "model", "created": 0, "owned_by": "hdgist"}]}

    app = FastAPI(openapi_url=None)  # its pages would load from a CDN
    app.include_router(v1)
    app.mount("/page", StaticFiles(directory=PAGE))
    for kind in (HTTPException, HDGistError, ValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, respond_to_error)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "queued": worker.queued}

    @app.get("/")
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": "default-src 'self'"})

    return app
