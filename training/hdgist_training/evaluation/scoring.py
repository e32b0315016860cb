"""Run a caller over rows, and sum up how it did."""

import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tqdm import tqdm

from hdgist.errors import RequestError, ToolError
from hdgist.messages import Call
from hdgist.runtime.caller import ToolCaller

from .behaviours import BehaviourRow
from .bfcl import BfclRow
from .logged import LoggedRow
from .sgd import ERRORS, SgdRow

MAX_NEW_TOKENS = 512
CONFIDENCE_THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
_Z_95 = 1.96

Row = BfclRow | LoggedRow | SgdRow


class Prediction(NamedTuple):
    calls: list[Call]
    text: str = ""
    confidence: float | None = None  # the lowest among the calls


Predict = Callable[[Row], Prediction]


@dataclass(frozen=True)
class Outcome:
    id: str
    right: float  # true or false, but for the fuzzy matches of SGD
    calls: list[dict[str, Any]]
    seconds: float
    confidence: float | None = None
    text: str = ""
    errors: list[str] | None = None  # their kinds, for SGD


def with_hdgist(caller: ToolCaller) -> Predict:
    """The model decides by itself whether to call. An invalid call, or a refused row, counts as wrong."""
    caller.load()

    def predict(row: Row) -> Prediction:
        try:
            reply = caller.call(row.messages, row.tools, partial=row.partial, max_new_tokens=MAX_NEW_TOKENS)
        except (RequestError, ToolError) as error:
            return Prediction([Call("", {"error": str(error)})])
        invalid = [Call("", {"text": call.text}) for call in reply.invalid_tool_calls]
        confidence = min((call.confidence for call in reply.tool_calls), default=None)
        valid = [Call(call.name, call.arguments) for call in reply.tool_calls]
        return Prediction(valid + invalid, reply.content, confidence)

    return predict


def sample(rows: Sequence[Row], limit: int | None) -> Sequence[Row]:
    """The same rows for every model, and for every wording of SGD."""
    return random.Random(0).sample(rows, limit) if limit and limit < len(rows) else rows


def score(name: str, rows: Sequence[Row], predict: Predict) -> list[Outcome]:
    outcomes = []
    for row in tqdm(rows, name, unit="row"):
        start = time.perf_counter()
        calls, text, confidence = predict(row)
        seconds = time.perf_counter() - start
        written = [{"name": call.name, "arguments": call.arguments} for call in calls]
        is_said = not isinstance(row, BehaviourRow) or row.mention in text
        right, errors = is_said and row.credit(calls), row.errors(calls) if isinstance(row, SgdRow) else None
        outcomes.append(Outcome(row.id, right, written, round(seconds, 3), confidence, text, errors))
    return outcomes


def summarize(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Percent right, with Wilson's 95% interval."""
    count, right = len(outcomes), sum(outcome.right for outcome in outcomes)
    centre = (right + _Z_95**2 / 2) / (count + _Z_95**2)
    half = _Z_95 * math.sqrt(right * (count - right) / count + _Z_95**2 / 4) / (count + _Z_95**2)
    return {
        "rows": count,
        "right": round(right, 2),
        "accuracy": round(100 * right / count, 1),
        "interval": [round(100 * (centre - half), 1), round(100 * (centre + half), 1)],
        "median_seconds": round(statistics.median(outcome.seconds for outcome in outcomes), 3),
        "by_confidence": list(_by_confidence(outcomes)),
    } | _error_rates(outcomes)


def _error_rates(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The percent of rows that have each kind of error."""
    rows = [outcome.errors for outcome in outcomes if outcome.errors is not None]
    rates = {kind: round(100 * sum(kind in errors for errors in rows) / len(outcomes), 1) for kind in ERRORS}
    return {"errors": rates} if rows else {}


def _by_confidence(outcomes: Sequence[Outcome]) -> Iterator[dict[str, float]]:
    """The share of rows whose calls would pass each `min_confidence`, and how many of those are right."""
    for threshold in CONFIDENCE_THRESHOLDS:
        if kept := [outcome.right for outcome in outcomes if (outcome.confidence or 0) >= threshold]:
            coverage, accuracy = len(kept) / len(outcomes), statistics.fmean(kept)
            yield {"at_least": threshold, "coverage": round(100 * coverage, 1), "accuracy": round(100 * accuracy, 1)}
