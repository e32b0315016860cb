"""Guess how a call goes on, so that one pass can check several choices. A wrong guess costs time and nothing else."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, field

from .constraint import ReplyConstraint
from .gist_format import CALL, END_RESULT
from .layout import ROOT, Layout

MOST_GUESSES = 12  # tokens, besides those that they force
WORDS_OF_A_NAME = 2  # a value of more words is taken for a quotation, and copied further
_CLOSERS = ("}}\n", ",", "]}}\n")
_REST_OF_NAME = r"(?:\w|[-.@/:']\w)*(?: [A-Z]\w*)*"


@dataclass
class Draft:
    ids: list[int] = field(default_factory=list)
    choices: list[int] = field(default_factory=lambda: [0])  # the numbers of its ids after which the model chooses


class Drafter:
    """A request is mostly answered by a call, and a call's values are mostly copied from the conversation."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._vocabulary = layout, layout.vocabulary
        said = [layout.ids[token] for token in layout.threads[layout.current.continues].tokens]
        self._follows_result = self._vocabulary.ids[END_RESULT] in said[-3:]
        self._said = json.dumps(self._vocabulary.decode(said), ensure_ascii=False)  # escaped as a value would be

    def draft(self, constraint: ReplyConstraint) -> Draft:
        draft, constraint = Draft(), copy(constraint)
        with ExitStack() as supposed:
            while len(draft.choices) <= MOST_GUESSES and (step := self._step(constraint)):
                supposed.enter_context(self._layout.supposing(step))
                draft.ids += step
                draft.choices.append(len(draft.ids))
        return draft

    def _step(self, constraint: ReplyConstraint) -> list[int]:
        """The first guess that the grammar admits, and what it forces up to the next choice, if there is one."""
        guess = next((ids[0] for ids in self._guesses(constraint) if ids and constraint.admits(ids[0])), None)
        step: list[int] = []
        tokens = [] if guess is None else [guess]
        while tokens and self._vocabulary.end_of_turn not in tokens:
            for token in tokens:
                constraint.accept(token)
            step += tokens
            tokens = constraint.forced()
        return [] if tokens else step

    def _guesses(self, constraint: ReplyConstraint) -> Iterator[list[int]]:
        call, text = self._layout.call, self._vocabulary.text
        if call is None:
            if not (self._layout.reply_so_far() or self._follows_result):
                yield [self._vocabulary.ids[CALL]]
            return
        # Text may be forced while its tokens are not: an opening quote could merge with what follows.
        if (forced := constraint.forced_text()) not in ("", '"'):
            yield text(forced)
        elif call.tool is not None:
            yield from map(text, self._endings(call.string))
        elif call.string is not None:  # a shortlist puts its best match first
            begun, names = call.string.decode(errors="replace"), self._layout.scopes[ROOT].children
            yield from (text(f'{name.removeprefix(begun)}",') for name in names if name.startswith(begun))

    def _endings(self, string: bytearray | None) -> list[str]:
        """Ways to finish the value that is being written, the likeliest first."""
        if string is not None:
            rest = self._copied(string.decode(errors="replace")) if string else None
            return [] if rest is None else [rest, *(f'"{closer}' for closer in _CLOSERS)]
        written = self._vocabulary.decode(self._layout.reply_so_far()[-8:])
        if number := re.search(r"[\d.]+$", written):
            source = re.search(rf"(?<![\d.]){re.escape(number[0])}(\d*(?:\.\d+)?)", self._said)
            return [source[1] if source else "", *_CLOSERS]
        return list(_CLOSERS) if written.endswith(("true", "false", "null", "]")) else []

    def _copied(self, start: str) -> str | None:
        """The rest of a value, from where its start last stood. None if that is anybody's guess."""
        if (place := self._said.rfind(start)) < 0:
            return None if " " in start else ""
        is_quotation = len(start.split()) > WORDS_OF_A_NAME
        rest = re.match(r"\W?\W?\w+" if is_quotation else _REST_OF_NAME, self._said[place + len(start) :][:200])
        return rest[0] if rest else ""
