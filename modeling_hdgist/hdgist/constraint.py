"""Which tokens may come next in a reply: text, calls that fit their schemas, or the end of the turn."""

import warnings
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .call_scanner import CallScanner
from .contract import Contract
from .errors import RequestError
from .gist_format import CALL, END_CALL, WITHDRAW
from .grammars import CAN_CONSTRAIN, Grammars
from .validation import CAN_VALIDATE

Allowed = NDArray[np.bool_]  # [vocabulary]


class ReplyConstraint:
    """reply = text? (<tool_call> name arguments </tool_call> ("\\n" <tool_call> ...)*)? end of turn

    Where it is free not to call, the model may withdraw a call at the start of a required value, and go on in text.
    """

    def __init__(self, grammars: Grammars, contract: Contract, *, free: bool = False) -> None:
        """With `free`, any text may stand between a call's tags. An indexed reply is always exactly one call."""
        self._grammars, self._vocabulary = grammars, grammars.vocabulary
        self._schemas, self._parallel = contract.callable_schemas(), contract.parallel
        self._is_indexed, self._is_free = self._vocabulary.format.is_indexed, free or not CAN_CONSTRAIN
        self._call, self._end_call = self._vocabulary.ids[CALL], self._vocabulary.ids[END_CALL]
        (self._newline,), (self._withdraw,) = map(self._vocabulary.text, ("\n", WITHDRAW))
        self._is_optional = contract.mode == "auto"
        if self._schemas and not (CAN_CONSTRAIN and CAN_VALIDATE):
            warnings.warn(
                "tool calls are unconstrained and may break their schemas; run `pip install llguidance jsonschema`",
                stacklevel=1,
            )

        self._text = True  # whether plain text may come next
        self._controls = [self._vocabulary.end_of_turn, *([self._call] if self._schemas else [])]
        self._matcher: Any = None  # while one is set, it decides alone
        self._scanner: CallScanner | None = None  # while a named call is being written
        self._is_naming = self._may_withdraw = self._is_committed = False
        if contract.mode == "required" or (self._is_indexed and self._schemas):
            self._expect(self._call)

    def __copy__(self) -> Self:
        """One that goes on independently."""
        twin = object.__new__(type(self))
        vars(twin).update(
            vars(self), _matcher=self._matcher and self._matcher.deep_copy(), _scanner=deepcopy(self._scanner)
        )
        return twin

    def forced(self) -> list[int]:
        """The tokens that must come next, which need no logits."""
        if self._may_withdraw:
            return []
        if self._matcher:  # only up to the next value, where there may be a choice after all
            tokens = list(self._matcher.compute_ff_tokens())
            return tokens[: next((end for end, token in enumerate(tokens, 1) if self._may_end_key(token)), None)]
        return self._controls if len(self._controls) == 1 and not self._text else []

    def forced_text(self) -> str:
        """What must come next if the call goes on, in whichever tokens."""
        return self._matcher.compute_ff_bytes().decode(errors="ignore") if self._matcher else ""

    def allowed(self) -> Allowed:
        if self._matcher:
            bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
            allowed = np.unpackbits(bits, count=self._vocabulary.size, bitorder="little").view(np.bool_)
            allowed[self._withdraw] |= self._may_withdraw
            return allowed
        allowed = np.full(self._vocabulary.size, self._text)
        allowed[list(self._vocabulary.controls)] = False
        allowed[self._controls] = True
        return allowed

    def admits(self, token: int) -> bool:
        """Far cheaper than `allowed`."""
        if self._matcher:
            return self.withdraws(token) or bool(self._matcher.validate_tokens([token]))
        return token in self._controls or (self._text and token not in self._vocabulary.controls)

    def withdraws(self, token: int) -> bool:
        return self._may_withdraw and token == self._withdraw

    def commit(self) -> None:
        """The call that is open, if any, has been seen, so it can no longer be withdrawn."""
        self._is_committed, self._may_withdraw = self._scanner is not None, False

    def accept(self, token: int) -> None:
        if self.withdraws(token):
            return self._expect(self._vocabulary.end_of_turn, text=True)
        if self._scanner:
            self._scanner.feed(self._vocabulary.bytes_of(token))
            is_optional = self._is_optional and not self._is_committed
            self._may_withdraw = is_optional and self._may_end_key(token) and self._is_at_required(self._scanner)
        if self._matcher:
            self._match(token)
        elif token == self._call:
            self._open_call()
        elif token == self._end_call:
            may_go_on = self._parallel and not self._is_indexed
            self._expect(self._vocabulary.end_of_turn, *([self._newline] if may_go_on else []))
        elif token == self._newline and not self._text:
            self._expect(self._call)

    def _open_call(self) -> None:
        if self._is_free:
            self._expect(self._end_call, text=True)
        elif self._is_indexed:
            self._matcher = self._grammars.indexed(*next(iter(self._schemas.items())))
        else:
            self._matcher, self._is_naming = self._grammars.names(list(self._schemas)), True
        self._scanner = None if self._is_indexed else CallScanner()

    def _match(self, token: int) -> None:
        if not self._matcher.consume_token(token):
            raise RequestError(f"the call cannot go on under its schema: {self._matcher.get_error().splitlines()[0]}")
        if not self._matcher.is_stopped():
            return
        if self._scanner and self._is_naming:
            self._matcher, self._is_naming = self._grammars.arguments(self._schemas[str(self._scanner.tool)]), False
        else:
            self._expect(self._end_call)

    def _may_end_key(self, token: int) -> bool:
        return self._vocabulary.bytes_of(token).endswith(b":")

    def _is_at_required(self, scanner: CallScanner) -> bool:
        required = self._schemas.get(str(scanner.tool), {}).get("required", [])
        return not scanner.in_string and any(scanner.path[1:] == (name,) for name in required)

    def _expect(self, *controls: int, text: bool = False) -> None:
        self._controls, self._text = list(controls), text
        self._matcher = self._scanner = None
        self._may_withdraw = self._is_committed = False
