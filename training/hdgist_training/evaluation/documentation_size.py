"""How many tokens of a tool's documentation a model stores, and attends to while it writes the reference call."""

from collections.abc import Sequence
from statistics import fmean

from hdgist.contract import Contract
from hdgist.layout import NONE, Layout
from hdgist.messages import Turn, parse_messages
from hdgist.rendering import Renderer

from .logged import LoggedRow
from .scoring import Row
from .sgd import SgdRow


def reference_layout(renderer: Renderer, row: LoggedRow | SgdRow) -> tuple[Layout, list[int]]:
    """The row with its reference reply, and the tokens after which the model writes one of that reply."""
    layout = Layout(renderer.vocabulary, renderer.prompt(parse_messages(row.messages), Contract(tuple(row.tools))))
    start = len(layout)
    layout.extend(renderer.reply(Turn("assistant", calls=row.answers), row.tools)[:-1])
    return layout, list(range(start, len(layout) - 1))


def documentation_size(renderer: Renderer, rows: Sequence[Row]) -> dict[str, float]:
    """Means over the rows. `attended` is first a mean over the steps of each row's call."""
    sizes = []
    for row in rows:
        assert isinstance(row, LoggedRow | SgdRow), "only these have one reference reply"
        layout, steps = reference_layout(renderer, row)
        kept = [token for token, gate in enumerate(layout.gates) if gate != NONE]
        sizes.append((layout.gates.count(layout.top), layout.mask(steps, kept).sum(1).mean(), len(kept)))
    means = (round(fmean(column), 2) for column in zip(*sizes, strict=True))
    return dict(zip(("always_in_view", "attended", "stored"), means, strict=True))
