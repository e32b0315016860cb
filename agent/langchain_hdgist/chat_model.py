"""`ChatHDGist`: a tool-calling chat model that runs in this process."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableLambda, run_in_executor
from langchain_core.tools import StructuredTool
from langchain_core.utils.pydantic import is_basemodel_subclass
from pydantic import Field, model_validator

from hdgist.contract import Contract
from hdgist.errors import HDGistError, RequestError
from hdgist.loading.checkpoint import DEFAULT
from hdgist.replies import Piece, Reply
from hdgist.runtime.caller import MAX_NEW_TOKENS, SHORTLIST, shared_caller

from .messages import as_chunks, as_openai
from .tools import as_bound, as_tool

_SETTINGS = ("model", "backend", "temperature", "seed", "max_tokens", "shortlist", "max_tool_result_tokens")
_REMOTE_ONLY = ("api_key", "max_retries", "streaming")  # passed to any chat model, and of no use to a local one
_CALL_OPTIONS = ("tools", "tool_choice", "parallel_tool_calls", "partial", "always_include")


class LowConfidenceError(HDGistError):
    """A call fell below `min_confidence`, or was invalid. `with_fallbacks` then asks the next model."""

    def __init__(self, confidence: float, reply: Reply) -> None:
        super().__init__(confidence, reply)
        self.confidence, self.reply = confidence, reply

    def __str__(self) -> str:
        return f"a tool call has a confidence of {self.confidence:.2f}, which is below min_confidence"


class ChatHDGist(BaseChatModel):
    """Weights load at the first request, once for each process and model. Each tool is compressed once."""

    model: str = DEFAULT
    """A folder or a Hub id (`NAME` or `NAME@REVISION`), merged or an adapter."""
    backend: Literal["onnx", "torch"] = "onnx"
    temperature: float = Field(default=0, ge=0)
    seed: int | None = None
    max_tokens: int = Field(default=MAX_NEW_TOKENS, ge=1)
    stop: list[str] | None = None
    shortlist: int = Field(default=SHORTLIST, ge=0)
    """With more tools than this, the model sees only this many best matches. 0 shows it all."""
    min_confidence: float = Field(default=0, ge=0, le=1)
    """A call below this raises `LowConfidenceError`."""
    max_tool_result_tokens: int | None = Field(default=4096, ge=1)
    """A longer result is cut, with a marker and a warning."""
    timeout: float | None = Field(default=None, gt=0)
    """Seconds after which a reply is given up with `TimeoutError`. It is checked between tokens."""

    @model_validator(mode="before")
    @classmethod
    def _warn_of_unknown_fields(cls, given: dict[str, Any]) -> dict[str, Any]:
        if unknown := given.keys() - {*cls.model_fields, *_REMOTE_ONLY}:
            warnings.warn(f"ChatHDGist ignores {', '.join(sorted(unknown))}", stacklevel=2)
        return given

    @property
    def _llm_type(self) -> str:
        return "hdgist"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_SETTINGS, "min_confidence", "stop")}

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, strict: bool | None = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """`kwargs` may hold `parallel_tool_calls`, `partial` and `always_include`. Calls are always strict."""
        contract = Contract.parse(map(as_tool, tools), tool_choice)
        # create_agent binds its response_format as a tool with no function, and cannot finish unless that is called.
        answers = [
            each.name for each in tools if isinstance(each, StructuredTool) and not (each.func or each.coroutine)
        ]
        kwargs["always_include"] = [*kwargs.get("always_include", ()), *answers]
        return self.bind(tools=list(map(as_bound, contract.tools)), tool_choice=tool_choice, **kwargs)

    def with_structured_output(
        self, schema: Any, *, include_raw: bool = False, method: str = "function_calling", **_: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Every `method` is one forced call under the schema's grammar."""
        tool = as_tool(schema)
        traced = {"kwargs": {"method": method}, "schema": schema if _is_named(schema) else tool.as_openai()}
        bound = self.bind_tools([tool], tool_choice=True, parallel_tool_calls=False, ls_structured_output_format=traced)

        def parse(message: AIMessage) -> Any:
            if not message.tool_calls:
                problems = message.response_metadata.get("invalid_tool_call_errors", [])
                raise OutputParserException(f"no valid {tool.name} was written: {'; '.join(problems)}")
            arguments = message.tool_calls[0]["args"]
            return schema(**arguments) if isinstance(schema, type) and is_basemodel_subclass(schema) else arguments

        def parse_beside_raw(message: AIMessage) -> dict[str, Any]:
            try:
                return {"raw": message, "parsed": parse(message), "parsing_error": None}
            except ValueError as error:
                return {"raw": message, "parsed": None, "parsing_error": error}

        return bound | RunnableLambda(parse_beside_raw if include_raw else parse)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        result = generate_from_stream(self._stream(messages, stop, **kwargs))
        message = result.generations[0].message
        assert isinstance(message, AIMessage)
        errors = message.response_metadata["invalid_tool_call_errors"]
        for call, error in zip(message.invalid_tool_calls, errors, strict=True):
            call["error"] = error
        return result

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        cancel = threading.Event()
        try:
            return await run_in_executor(None, self._generate, messages, stop, cancel=cancel, **kwargs)
        finally:  # a cancelled task cannot stop its thread, so the thread is told
            cancel.set()

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        cancel: threading.Event | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        options: dict[str, Any] = self._identifying_params | {"stop": stop or self.stop or ()}
        if unknown := kwargs.keys() - {*options, *_CALL_OPTIONS}:
            raise RequestError(f"ChatHDGist has no option {sorted(unknown)[0]!r}")
        options |= {name: value for name, value in kwargs.items() if value is not None}
        model, min_confidence = options.pop("model"), options.pop("min_confidence")
        caller = shared_caller(model, options.pop("backend"))
        options["tools"] = [as_tool(tool) for tool in options.get("tools", ())]
        options["max_new_tokens"] = options.pop("max_tokens")
        cancel = cancel or threading.Event()
        pieces = caller.stream([as_openai(message) for message in messages], cancel=cancel, **options)
        if self.timeout:
            pieces = _within(self.timeout, pieces, cancel)
        for chunk in as_chunks(_confident(pieces, min_confidence) if min_confidence else pieces, model):
            yield ChatGenerationChunk(message=chunk)


def _within(seconds: float, pieces: Iterator[Piece | Reply], cancel: threading.Event) -> Iterator[Piece | Reply]:
    timer = threading.Timer(seconds, cancel.set)
    timer.daemon = True
    timer.start()
    try:
        for piece in pieces:
            if cancel.is_set():
                raise TimeoutError(f"the reply took longer than the timeout of {seconds:g} s")
            yield piece
    finally:
        timer.cancel()


def _confident(pieces: Iterator[Piece | Reply], min_confidence: float) -> list[Piece | Reply]:
    """A fallback can take over a stream only before its first chunk, so the whole reply is held back."""
    *_, reply = held = list(pieces)
    assert isinstance(reply, Reply)
    lowest = 0 if reply.invalid_tool_calls else min((call.confidence for call in reply.tool_calls), default=1)
    if lowest < min_confidence:
        raise LowConfidenceError(lowest, reply)
    return held


def _is_named(schema: Any) -> bool:
    """LangChain's tracing refuses a JSON Schema without a title."""
    return not isinstance(schema, dict) or "title" in schema
