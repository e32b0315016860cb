"""Logits for each choice of a reply, from as few passes as its drafts allow."""

from .backend import Logits
from .constraint import ReplyConstraint
from .drafting import Draft, Drafter
from .encoding import Encoder, Run, Usage
from .gist_format import Marker
from .history_cache import shared_length
from .layout import Layout


class Lookahead:
    def __init__(self, encoder: Encoder, layout: Layout, usage: Usage, *, drafts: bool) -> None:
        self._encoder, self._layout, self._usage = encoder, layout, usage
        self._drafter = Drafter(layout) if drafts and layout.current.kind is Marker.LIVE else None
        self._run: Run | None = None
        self._start, self._draft = 0, Draft()  # where the last pass's draft began
        self._logits: dict[int, Logits] = {}  # by how much of that draft comes before

    def logits(self, constraint: ReplyConstraint) -> Logits:
        """For the token after the layout's last. They are at hand for as long as the last draft comes true."""
        layout = self._layout
        written = layout.ids[self._start :]
        agreed = shared_length(written, self._draft.ids)
        if agreed == len(written) and agreed in self._logits:
            return self._logits[agreed]

        fed = self._start + min(agreed, len(written) - 1)
        draft = self._drafter.draft(constraint) if self._drafter else Draft()
        if layout.current.next_position + len(draft.ids) > self._encoder.backend.max_positions:
            draft = Draft()
        self._start, self._draft = len(layout), draft
        predict = [self._start - 1 + choice for choice in draft.choices]
        with layout.supposing(draft.ids):
            if self._run is None:
                self._run, logits = self._encoder.start(layout, self._usage, predict)
                self._usage.input_tokens -= self._usage.output_tokens + len(draft.ids)
            else:
                self._run.rewind(fed)
                logits = self._run.feed(range(fed, len(layout)), predict)
        self._logits = dict(zip(draft.choices, logits, strict=True))
        return self._logits[0]
