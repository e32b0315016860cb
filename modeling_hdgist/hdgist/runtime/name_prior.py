"""Lean the choice of a tool towards those whose text matches the request."""

from collections.abc import Iterable, Mapping

from ..backend import Logits
from ..decoding import Choose
from ..layout import Layout
from .name_scores import opening_of

MATCH_WEIGHT = 12  # logits for a whole point of retrieval score


class NamePrior:
    """A `Choose` that adds, where names fork, the best match behind each branch. Any other choice is left alone."""

    def __init__(self, choose: Choose, layout: Layout, matches: Mapping[str, float], used: Iterable[str]) -> None:
        self._choose, self._layout, self._matches, self._used = choose, layout, matches, set(used)
        self._openings = {name: opening_of(name, layout.vocabulary) for name in matches}

    def __call__(self, logits: Logits) -> int:
        branches = self._branches()
        for token, match in branches.items():
            logits[token] += MATCH_WEIGHT * (match - min(branches.values()))
        return self._choose(logits)

    def _branches(self) -> dict[int, float]:
        call, *_ = next(iter(self._openings.values()))
        reply = tuple(self._layout.reply_so_far())
        calls = [reply[index:] for index, token in enumerate(reply) if token == call]
        if not calls:
            return {}
        *earlier, written = calls
        used = self._used | {
            name for name, opening in self._openings.items() if any(each[: len(opening)] == opening for each in earlier)
        }
        # A tool that has been called still matches best, which is no reason to call it again.
        ceiling = max((match for name, match in self._matches.items() if name not in used), default=0)
        branches: dict[int, float] = {}
        for name in sorted(self._matches, key=self._matches.__getitem__):  # so that a branch keeps its best
            opening = self._openings[name]
            if len(written) < len(opening) and opening[: len(written)] == written:
                branches[opening[len(written)]] = min(self._matches[name], ceiling)
        return branches
