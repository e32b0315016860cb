"""The decoding loop that both backends share."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .backend import Logits
from .constraint import ReplyConstraint
from .contract import Contract
from .encoding import Encoder, Usage
from .gist_format import CALL, END_CALL, Marker
from .grammars import Grammars
from .layout import Layout
from .lookahead import Lookahead
from .vocabulary import Vocabulary

Choose = Callable[[Logits], int]  # from logits in which forbidden tokens are -inf


class Token(NamedTuple):
    id: int
    probability: float = 1.0  # the model's own, before the grammar ruled anything out; 1 for a forced token
    withdraws: bool = False  # gives up the call that is being written


def greedy(logits: Logits) -> int:
    return int(logits.argmax())


def sampler(temperature: float, seed: int | None = None) -> Choose:
    if temperature == 0:
        return greedy
    rng = np.random.default_rng(seed)
    return lambda logits: int((logits / temperature + rng.gumbel(size=len(logits))).argmax())


def decode(
    encoder: Encoder,
    grammars: Grammars,
    layout: Layout,
    contract: Contract,
    choose: Choose,
    usage: Usage,
    *,
    drafts: bool = True,
    free: bool = False,
) -> Iterator[Token]:
    """Yield tokens up to the end of the turn. The model runs only where there is a choice.

    Forced tokens wait, and go through the layers in one pass with the token chosen before them. `drafts` saves
    further passes, and changes no choice. `free` lifts the grammars.
    """
    vocabulary = layout.vocabulary
    constraint = ReplyConstraint(grammars, contract if layout.current.kind is Marker.LIVE else Contract(), free=free)
    for written in layout.reply_so_far():
        constraint.accept(written)
    constraint.commit()

    lookahead = Lookahead(encoder, layout, usage, drafts=drafts)
    while True:
        tokens = [Token(forced) for forced in constraint.forced()]
        if not tokens:
            logits = lookahead.logits(constraint)
            allowed = np.full_like(logits, -np.inf)
            np.copyto(allowed[: vocabulary.size], logits[: vocabulary.size], where=constraint.allowed())
            chosen = choose(allowed)
            weights = np.exp(logits - logits.max())
            tokens = [Token(chosen, float(weights[chosen] / weights.sum()), constraint.withdraws(chosen))]
        for token in tokens:
            usage.output_tokens += 1
            yield token
            if token.id == vocabulary.end_of_turn:
                return
            constraint.accept(token.id)
            layout.extend([token.id])


def without_withdrawn(tokens: Iterable[Token], vocabulary: Vocabulary) -> Iterator[Token]:
    """Hold each call back until it closes, so that no reader ever meets one that the model gave up."""
    held: list[Token] = []
    for token in tokens:
        held.append(token)
        if token.withdraws:
            held.clear()
        elif held[0].id != vocabulary.ids[CALL] or token.id == vocabulary.ids[END_CALL]:
            yield from held
            held.clear()
    yield from held
