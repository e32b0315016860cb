"""Keys and values of recent conversations. They never saw a tool, so they stay valid when the tools change."""

from collections.abc import Sequence

from .backend import States

MEMORY_BYTES = 256 * 2**20
CONVERSATIONS = 16
BLOCK = 128  # tokens. Conversations that start alike share whole blocks, so a long start is stored once.

Tokens = Sequence[tuple[int, int]]  # ids with their positions


class HistoryCache:
    def __init__(self) -> None:
        self._entries: list[tuple[Tokens, list[States]]] = []  # the latest last

    def longest_start(self, tokens: Tokens) -> list[States]:
        """The blocks of as many leading tokens as a remembered conversation shares. Only the last may be short."""
        shared = [(shared_length(tokens, known), blocks) for known, blocks in self._entries]
        length, blocks = max(shared, key=lambda each: each[0], default=(0, []))
        return [blocks[start // BLOCK][..., : length - start, :] for start in range(0, length, BLOCK)]

    def remember(self, tokens: Tokens, blocks: list[States]) -> None:
        self._entries = [entry for entry in self._entries if shared_length(tokens, entry[0]) < len(entry[0])]
        self._entries.append((tokens, blocks))
        # The latest stays whatever its size: an agent's next step starts with it.
        while len(self._entries) > CONVERSATIONS or self._earlier_bytes() > MEMORY_BYTES:
            del self._entries[0]

    def _earlier_bytes(self) -> int:
        return sum({block.ctypes.data: block.nbytes for _, blocks in self._entries[:-1] for block in blocks}.values())


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))
