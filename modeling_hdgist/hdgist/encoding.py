"""Run a layout through a backend, encoding only what no cache holds: the cached twin of one masked forward pass."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from .backend import TOKEN_AXIS, Backend, Logits, States
from .errors import RequestError
from .gist_cache import GistCache, content_key
from .history_cache import BLOCK, HistoryCache, Tokens
from .layout import NONE, PREFIX, Layout, Thread

CHUNK = 512  # tokens a pass, which bounds the memory of masks and attention scores

Encoded = tuple[Sequence[int], States]  # tokens of a layout, with their states


@dataclass
class Usage:
    input_tokens: int = 0  # the prefix, the conversation, and the tools' names and gists
    cached_tokens: int = 0  # those of them that were reused
    output_tokens: int = 0
    encoded_tokens: int = 0  # all that went through the layers, with the text of any tool compressed just now
    compressed_tools: int = 0
    passes: int = 0


def check_fits(position: int, max_positions: int) -> None:
    if position >= max_positions:
        raise RequestError(
            f"the conversation is {position + 1 - max_positions:,} tokens longer than this model's context; "
            "drop or shorten earlier messages"
        )


class Run:
    """A context, and which token of the layout each of its slots holds.

    A token of `tools` gets its slot only once something sees it, so attention never pays for an unopened entry.
    """

    def __init__(
        self, backend: Backend, layout: Layout, past: Sequence[Encoded], usage: Usage, tools: Sequence[Encoded] = ()
    ) -> None:
        self.layout, self.usage, self._max_positions = layout, usage, backend.max_positions
        self._slots = [token for tokens, _ in past for token in tokens]
        self._context = backend.open([states for _, states in past])
        self._kept = {token: states[..., at : at + 1, :] for kept, states in tools for at, token in enumerate(kept)}

    def feed(self, tokens: Sequence[int], predict: Collection[int] = ()) -> list[Logits]:
        """The logits after each of the tokens in `predict`."""
        check_fits(self.layout.positions[tokens[-1]], self._max_positions)
        logits: list[Logits] = []
        for start in range(0, len(tokens), CHUNK):
            chunk = tokens[start : start + CHUNK]
            self._admit_seen_by(chunk)
            self._slots += chunk
            logits += self._context.run(
                [self.layout.ids[token] for token in chunk],
                [self.layout.positions[token] for token in chunk],
                self.layout.mask(chunk, self._slots),
                predict=[row for row, token in enumerate(chunk) if token in predict],
            )
            self.usage.passes += 1
        self.usage.encoded_tokens += len(tokens)
        return logits

    def rewind(self, token: int) -> None:
        """Forget the layout's tokens from this one on, which were the last to be fed."""
        self._slots = list(takewhile(lambda held: held < token, self._slots))
        self._context.truncate(len(self._slots))

    def states(self, tokens: Sequence[int]) -> States:
        slot_of = {token: slot for slot, token in enumerate(self._slots)}
        return self._context.states([slot_of[token] for token in tokens])

    def _admit_seen_by(self, tokens: Sequence[int]) -> None:
        held = set(self._slots)
        if waiting := [token for token in self._kept if token not in held]:
            seen = [waiting[column] for column in np.flatnonzero(self.layout.mask(tokens, waiting).any(0))]
            self._context.extend([self._kept[token] for token in seen])
            self._slots += seen


class Encoder:
    def __init__(self, backend: Backend, gists: GistCache) -> None:
        self.backend, self.gists, self._history = backend, gists, HistoryCache()

    def compress(self, layout: Layout, tool: Thread, usage: Usage) -> tuple[list[int], States]:
        """A tool's kept tokens and their states. It is encoded alone, so its neighbours make no difference."""
        start = layout.positions[tool.tokens[0]]
        prefix = [token for token in layout.threads[PREFIX].tokens if layout.positions[token] < start]
        kept = [token for token in tool.tokens if layout.gates[token] != NONE]
        offsets = [token - tool.tokens[0] for token in kept]
        key = content_key(self.backend.fingerprint, _placed(layout, prefix + tool.tokens), offsets)
        states = self.gists.get(key)
        if states is None:
            run = Run(self.backend, layout, [], usage)
            run.feed(prefix + tool.tokens)
            states = self.gists.put(key, run.states(kept))
            usage.compressed_tools += 1
        else:
            usage.cached_tokens += len(kept)
        return kept, states

    def start(self, layout: Layout, usage: Usage, predict: Collection[int] = ()) -> tuple[Run, list[Logits]]:
        """Encode what the layout's last token needs, and predict after it, or after each token in `predict`."""
        last = layout.current
        before = [layout.threads[index] for index in dict.fromkeys((PREFIX, last.continues)) if index != NONE]
        tokens = [token for thread in before if thread is not last for token in thread.tokens] + last.tokens
        if not tokens:
            raise RequestError("the request is empty")
        history = [token for token in tokens if layout.foci[token] == NONE]
        placed = _placed(layout, history)

        known = self._history.longest_start(placed[: len(tokens) - 1])
        reused = sum(block.shape[TOKEN_AXIS] for block in known)
        usage.cached_tokens += reused
        # A fixed order keeps even the rounding of sums independent of how the tools were listed.
        ordered = sorted(layout.tools(), key=lambda tool: [layout.ids[token] for token in tool.tokens])
        tools = [self.compress(layout, tool, usage) for tool in ordered]

        usage.input_tokens = len(tokens) + sum(len(kept) for kept, _ in tools)
        run = Run(self.backend, layout, list(zip(_blocks(tokens[:reused]), known, strict=True)), usage, tools)
        logits = run.feed(tokens[reused:], predict or tokens[-1:])
        if reused < len(history):
            whole = reused // BLOCK
            self._history.remember(placed, [*known[:whole], *map(run.states, _blocks(history)[whole:])])
        return run, logits


def _blocks(tokens: Sequence[int]) -> list[Sequence[int]]:
    return [tokens[start : start + BLOCK] for start in range(0, len(tokens), BLOCK)]


def _placed(layout: Layout, tokens: Sequence[int]) -> Tokens:
    return [(layout.ids[token], layout.positions[token]) for token in tokens]
