"""Read generated tokens as text and calls. A call that is cut off or breaks its schema is set apart, never run."""

import json
import math
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NoReturn

from .call_scanner import CallScanner
from .decoding import Token, without_withdrawn
from .encoding import Usage
from .gist_format import CALL, END_CALL
from .index import Index
from .messages import Call
from .schemas import Schema
from .text_stream import TextStream
from .validation import call_problem
from .vocabulary import Vocabulary


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    confidence: float  # the model's probability of all the choices in this call, the choice to call included
    id: str = field(default_factory=new_call_id, compare=False)


@dataclass(frozen=True)
class InvalidCall:
    text: str
    error: str
    name: str | None = None


@dataclass
class Reply:
    content: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    invalid_tool_calls: list[InvalidCall] = field(default_factory=list)
    truncated: bool = True  # the token limit came before the end of the turn
    usage: Usage = field(default_factory=Usage, compare=False)

    @property
    def finish_reason(self) -> str:
        """In OpenAI's words."""
        return "length" if self.truncated else "tool_calls" if self.tool_calls else "stop"

    def as_dict(self) -> dict[str, Any]:
        """What `hdgist call` prints. The keys for trouble appear only when there is some."""
        trouble = {"invalid_tool_calls": list(map(asdict, self.invalid_tool_calls)), "truncated": self.truncated}
        calls = [
            {"name": call.name, "arguments": call.arguments, "confidence": round(call.confidence, 4)}
            for call in self.tool_calls
        ]
        return {"tool_calls": calls, "content": self.content} | {key: value for key, value in trouble.items() if value}


Piece = str | ToolCall | InvalidCall


class ReplyReader:
    """Builds `reply` while it yields text as it comes, and each call once it is whole and checked."""

    def __init__(self, vocabulary: Vocabulary, schemas: Mapping[str, Schema] | None, stop: Sequence[str] = ()) -> None:
        """Without `schemas`, calls are only parsed."""
        self.reply = Reply()
        self._vocabulary, self._schemas, self._text = vocabulary, schemas, TextStream(stop)
        self._index: Index | None = None
        if schemas and vocabulary.format.is_indexed:
            name, parameters = next(iter(schemas.items()))
            self._index = Index.of(name, parameters)
            self._schemas = {name: parameters | {"additionalProperties": False}}  # an unknown index names nothing

    def read(self, tokens: Iterable[Token]) -> Reply:
        deque(self.pieces(tokens), maxlen=0)
        return self.reply

    def pieces(self, tokens: Iterable[Token]) -> Iterator[Piece]:
        vocabulary, reply = self._vocabulary, self.reply
        remaining, previous = without_withdrawn(tokens, vocabulary), None
        for token in remaining:
            if token.id == vocabulary.ids[CALL]:
                # After a call, it is the line feed that chooses to make another.
                choice = previous if previous and (reply.tool_calls or reply.invalid_tool_calls) else token
                yield self._call(remaining, choice.probability)
            elif token.id != vocabulary.end_of_turn:
                yield from self._release(vocabulary.bytes_of(token.id))
            if token.id == vocabulary.end_of_turn or self._text.stopped:
                reply.truncated = False
                break
            previous = token
        yield from self._release(b"", final=True)

    def _release(self, piece: bytes, final: bool = False) -> Iterator[str]:
        if text := self._text.feed(piece, final=final):
            self.reply.content += text
            yield text

    def _call(self, tokens: Iterator[Token], confidence: float) -> ToolCall | InvalidCall:
        scanner, ids = CallScanner(), []
        problem: str | None = "the call was cut off before its end"
        for token in tokens:
            # Decoded text cannot tell a tag from its spelling, so inside a JSON string a tag is text.
            if token.id == self._vocabulary.ids[END_CALL] and not scanner.in_string:
                problem = None
                break
            scanner.feed(self._vocabulary.bytes_of(token.id))
            ids.append(token.id)
            confidence *= token.probability
        written = self._vocabulary.decode(ids).strip()
        if not problem:
            try:
                written = self._index.as_json(written) if self._index else written
                call = _parse(written)
                problem = None if self._schemas is None else call_problem(call, self._schemas)
            except (RecursionError, ValueError) as error:
                problem = f"the call is not valid: {error}"
        if problem:
            self.reply.invalid_tool_calls.append(InvalidCall(written, problem, scanner.tool))
            return self.reply.invalid_tool_calls[-1]
        self.reply.tool_calls.append(ToolCall(call.name, call.arguments, confidence))
        return self.reply.tool_calls[-1]


def _parse(written: str) -> Call:
    match json.loads(written, parse_float=_finite, parse_constant=_refuse):
        case {"name": str(name), "arguments": dict(arguments)}:
            return Call(name, arguments)
    raise ValueError("it needs a name and an object of arguments")


def _finite(number: str) -> float:
    return float(number) if math.isfinite(float(number)) else _refuse(number)


def _refuse(number: str) -> NoReturn:
    raise ValueError(f"{number} is not a finite number")
