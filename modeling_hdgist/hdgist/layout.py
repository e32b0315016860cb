"""Masks and positions, as a pure function of token ids.

A token sees earlier tokens by three rules: the prefix, its own thread, and the kept tokens (names and gists) of
entries whose parent is open. In the indexed format the latest tool is always open, for the conversation too.
Here, in the named format, are two tools, A with an argument x that has a value v, and B:

    seen:            prefix  A  text  <tool>  x  <arg>  v  <value>  B  <tool>  request
    tool B              #    .   .      .     .    .    .     .     #    #        .
    request             #    .   .      .     .    .    .     .     .    .        #
    reply               #    #   .      #     .    .    .     .     #    #        #
    after "A"           #    #   .      #     #    #    .     .     #    #        #
    after "A" ... "x"   #    #   .      #     #    #    #     #     #    #        #
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .call_scanner import CallScanner
from .contract import Contract
from .errors import RequestError
from .gist_format import CALL, END_CALL, GISTS, Marker
from .index import argument_index, open_in_call, open_in_documentation
from .vocabulary import Vocabulary

PREFIX = 0  # the thread before the first marker
ROOT = 0  # the scope that holds the tools: level 1
NONE = -1


@dataclass
class Scope:
    """An entry of a tool, or the root above all tools."""

    lineage: tuple[int, ...]  # the scopes from the root down to this one
    name: str = ""
    children: dict[str, int] = field(default_factory=dict)


@dataclass
class Thread:
    """Tokens that see one another: the prefix, a tool, a conversation, a live reply or a reconstruction."""

    kind: Marker | None
    next_position: int
    continues: int = NONE  # a live reply also sees its conversation
    tokens: list[int] = field(default_factory=list)


class Layout:
    """Grows token by token. It indexes the tokens that are run; `sources` maps them back to the ids as given."""

    def __init__(self, vocabulary: Vocabulary, ids: Iterable[int] = (), *, hide_gists: bool = False) -> None:
        self.vocabulary, self.hide_gists = vocabulary, hide_gists
        self.ids: list[int] = []
        self.sources: list[int] = []
        self.positions: list[int] = []
        self.gates: list[int] = []  # for a kept token, the scope that must be open to see it
        self.foci: list[int] = []  # for a token that sees tools, the innermost open scope
        self.thread_of: list[int] = []
        self.threads = [Thread(None, 0)]
        self.scopes = [Scope((ROOT,))]
        self.call: CallScanner | None = None  # while one is being written
        self.top = ROOT  # the innermost scope that is always open

        self._is_indexed = vocabulary.format.is_indexed
        self._written = ""  # the indexed reply or reconstruction so far
        self._given = 0
        self._thread = PREFIX
        self._focus = NONE
        self._entries: list[int] = []  # the entries being documented, outermost first
        self._name: list[int] | None = None
        self._contract: list[int] = []
        self._in_contract = False
        self.extend(ids)

    def __len__(self) -> int:
        return len(self.ids)

    def extend(self, ids: Iterable[int]) -> None:
        for token in ids:
            marker = self.vocabulary.markers.get(token)
            if self._in_contract and marker is None:
                self._contract.append(token)
            elif marker is None or marker in GISTS:
                self._run(token, is_gist=marker is not None)
            else:
                self._mark(marker, token)
            self._given += 1

    @contextmanager
    def supposing(self, ids: Sequence[int]) -> Iterator[None]:
        """Extend the open reply, by ids that do not end it, for the length of a block."""
        length, thread, state = len(self), self.current, (self._given, self._focus, self.call, self._written)
        self.call = deepcopy(self.call)
        self.extend(ids)
        try:
            yield
        finally:
            for column in (self.ids, self.sources, self.positions, self.gates, self.foci, self.thread_of):
                del column[length:]
            del thread.tokens[len(thread.tokens) - len(ids) :]
            thread.next_position -= len(ids)
            self._given, self._focus, self.call, self._written = state

    def mask(self, rows: Sequence[int] | None = None, columns: Sequence[int] | None = None) -> NDArray[np.bool_]:
        """Whether each token of `rows` sees each token of `columns`. Both default to all tokens."""
        everything = range(len(self))
        seeing = np.array(everything if rows is None else rows, dtype=np.intp)
        seen = np.array(everything if columns is None else columns, dtype=np.intp)
        thread = np.array([self.thread_of[row] for row in seeing])[:, None]
        continued = np.array([self.threads[self.thread_of[row]].continues for row in seeing])[:, None]
        seen_thread = np.array(self.thread_of)[seen]
        positions = np.array(self.positions)

        # The prefix stands on both sides of the gap that the tools share, and a tool sees only the near side.
        in_prefix = (seen_thread == PREFIX) & (positions[seen] <= positions[seeing, None])
        visible = in_prefix | (seen_thread == thread) | (seen_thread == continued)
        foci, gates = np.array([self.foci[row] for row in seeing]), np.array(self.gates)[seen]
        for focus in set(foci.tolist()) - {NONE}:
            visible[foci == focus] |= np.isin(gates, self.scopes[focus].lineage)
        mask: NDArray[np.bool_] = visible & (seen <= seeing[:, None])
        return mask

    def contract(self) -> Contract:
        return Contract.from_json(self.vocabulary.decode(self._contract)) if self._contract else Contract()

    def reply_so_far(self) -> list[int]:
        """The ids after the header of the live reply that is open, if any."""
        written = self.current.tokens[len(self.vocabulary.reply_header) :] if self.current.kind is Marker.LIVE else []
        return [self.ids[index] for index in written]

    def tools(self) -> list[Thread]:
        return [thread for thread in self.threads if thread.kind is Marker.ENTRY]

    @property
    def current(self) -> Thread:
        return self.threads[self._thread]

    def _run(self, token: int, is_gist: bool = False) -> None:
        thread = self.current
        if self._is_indexed and thread.kind in (Marker.LIVE, Marker.RECONSTRUCT):
            self._follow_index(token)
        elif thread.kind is Marker.LIVE:
            self._follow_call(token)
        if self._name is not None:
            self._name.append(token)
        kept = self._entries and (self._name is not None or (is_gist and not self.hide_gists))
        thread.tokens.append(len(self.ids))
        self.ids.append(token)
        self.sources.append(self._given)
        self.positions.append(thread.next_position)
        self.gates.append(self.scopes[self._entries[-1]].lineage[-2] if kept else NONE)
        self.foci.append(self._focus)
        self.thread_of.append(self._thread)
        thread.next_position += 1
        if thread.kind is Marker.LIVE and token == self.vocabulary.end_of_turn:
            self._thread, self._focus, self.call = thread.continues, self._conversation_focus, None

    @property
    def _conversation_focus(self) -> int:
        return self.top if self._is_indexed else NONE

    def _follow_index(self, token: int) -> None:
        self._written += self.vocabulary.decode([token])
        find_open = open_in_call if self.current.kind is Marker.LIVE else open_in_documentation
        self._focus = self.scopes[self.top].children.get(find_open(self._written) or "", self.top)

    def _follow_call(self, token: int) -> None:
        if token == self.vocabulary.ids[CALL]:
            self.call = CallScanner()
        elif token == self.vocabulary.ids[END_CALL]:
            self.call = None
        elif self.call:
            self.call.feed(self.vocabulary.bytes_of(token))
        self._focus = ROOT
        for name in self.call.path if self.call else ():
            if name not in self.scopes[self._focus].children:
                break  # a free-form key, or a recursive schema: what is open so far stays open
            self._focus = self.scopes[self._focus].children[name]

    def _mark(self, marker: Marker, token: int) -> None:
        tool_span = self.vocabulary.format.tool_span
        match marker:
            case Marker.TOOL_GAP:
                self.current.next_position = tool_span
            case Marker.ENTRY:
                self._open_entry()
            case Marker.END_ENTRY if self._entries:
                self._entries.pop()
                if not self._entries:  # wherever it stands in the list, a tool ends at the same position
                    for index in self.current.tokens:
                        self.positions[index] += tool_span - len(self.current.tokens)
            case Marker.NAME:
                self._name = []
            case Marker.END_NAME if self._name is not None:
                self._end_name(self.vocabulary.decode(self._name))
                self._name = None
            case Marker.CONTRACT:
                self._contract, self._in_contract = [], True
            case Marker.END_CONTRACT if self._in_contract:
                self._in_contract = False
            case Marker.CONVERSATION:
                self._start(Thread(marker, self.threads[PREFIX].next_position), self._conversation_focus)
            case Marker.LIVE:
                self._start(Thread(marker, self.current.next_position, continues=self._thread), self.top)
            case Marker.RECONSTRUCT:
                self._start(Thread(marker, self.threads[PREFIX].next_position), self.top)
                self._run(token)
            case _:
                raise RequestError(f"{marker} closes nothing; were the ids cut, or not made by apply_chat_template?")

    def _start(self, thread: Thread, focus: int) -> None:
        self._thread, self._focus, self.call, self._written = len(self.threads), focus, None, ""
        self.threads.append(thread)

    def _open_entry(self) -> None:
        if not self._entries:
            self._start(Thread(Marker.ENTRY, 0), NONE)
        parent = self.scopes[self._entries[-1] if self._entries else ROOT]
        self._entries.append(len(self.scopes))
        self.scopes.append(Scope((*parent.lineage, len(self.scopes))))
        if self._is_indexed:
            self.top = self._entries[0]
            self._end_name(argument_index(len(parent.children) + 1))

    def _end_name(self, name: str) -> None:
        if self._entries:
            scope = self.scopes[self._entries[-1]]
            scope.name = name
            self.scopes[scope.lineage[-2]].children[name] = self._entries[-1]
        elif self._focus != NONE:  # the cue of a reconstruction opens what it names, as a call would
            self._focus = self.scopes[self._focus].children.get(name, self._focus)
