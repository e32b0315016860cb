"""How likely the model is to call each tool, from the level-1 gists."""

import json
from collections.abc import Sequence

import numpy as np

from ..encoding import Encoder, Usage
from ..gist_format import CALL, Marker
from ..layout import Layout
from ..vocabulary import Vocabulary


def opening_of(name: str, vocabulary: Vocabulary) -> tuple[int, ...]:
    """A call's tokens, up to the end of its tool's name."""
    return vocabulary.ids[CALL], *vocabulary.text(f'\n{{"name": {json.dumps(name, ensure_ascii=False)},')


def name_probabilities(encoder: Encoder, layout: Layout, names: Sequence[str]) -> list[float]:
    """Walk the tree of the names' tokens from a reply that has just opened, with one pass for each fork."""
    vocabulary = layout.vocabulary
    paths = [opening_of(name, vocabulary) for name in names]
    forks: dict[tuple[int, ...], set[int]] = {}
    for path in paths:
        for depth, token in enumerate(path):
            forks.setdefault(path[:depth], set()).add(token)

    run, probabilities = None, np.ones(len(names))
    for start, tokens in forks.items():
        if len(tokens) == 1:
            continue
        if run is None:
            layout.extend(start)
            run, (logits,) = encoder.start(layout, Usage())
        else:  # a reply of its own beside the earlier ones, in the same context
            layout.extend([vocabulary.end_of_turn, vocabulary.ids[Marker.LIVE], *vocabulary.reply_header, *start])
            (logits,) = run.feed(layout.current.tokens, layout.current.tokens[-1:])
        total = np.logaddexp.reduce(logits[list(tokens)])
        for index, path in enumerate(paths):
            if path[: len(start)] == start:
                probabilities[index] *= np.exp(logits[path[len(start)]] - total)
    return probabilities.tolist()
