"""Keys and values of recent conversations. They never saw a tool, so they stay valid when the tools change."""

from collections.abc import Sequence

import numpy as np

from .backend import States

MEMORY_BYTES = 256 * 2**20
CONVERSATIONS = 16

Tokens = Sequence[tuple[int, int]]  # ids with their positions


class HistoryCache:
    def __init__(self) -> None:
        self._entries: list[tuple[Tokens, States]] = []  # the latest last

    def longest_start(self, tokens: Tokens) -> States | None:
        """The states of as many leading tokens as a remembered conversation shares."""
        lengths = [shared_length(tokens, known) for known, _ in self._entries]
        if not any(lengths):
            return None
        best = int(np.argmax(lengths))
        return self._entries[best][1][..., : lengths[best], :]

    def remember(self, tokens: Tokens, states: States) -> None:
        self._entries = [entry for entry in self._entries if shared_length(tokens, entry[0]) < len(entry[0])]
        self._entries.append((tokens, states))
        # The latest stays whatever its size: an agent's next step starts with it.
        while len(self._entries) > CONVERSATIONS or sum(kept.nbytes for _, kept in self._entries[:-1]) > MEMORY_BYTES:
            del self._entries[0]


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))
