"""Model-labelled cases of how an assistant should behave, in the format of `examples/`, and never trained on."""

from dataclasses import dataclass
from pathlib import Path

from hdgist.errors import HDGistError

from ..corpus import steps_of
from ..readers.written import read_written
from .logged import LoggedRow

CASES = Path(__file__).parent / "behaviour_cases"
BEHAVIOURS = sorted(file.stem for file in CASES.glob("*.jsonl"))


@dataclass(frozen=True)
class BehaviourRow(LoggedRow):
    mention: str  # what the text of the reply must contain


def read_behaviour_rows(data: Path, behaviour: str) -> list[BehaviourRow]:
    """One row for each dialogue, whose last turn is the answer."""
    if behaviour not in BEHAVIOURS:
        raise HDGistError(f"there is no behaviour {behaviour!r}; choose from {', '.join(BEHAVIOURS)}")
    rows = []
    for line, group in enumerate(read_written(data, [behaviour], CASES), 1):
        for number, messages in enumerate(group.conversations, 1):
            answer = steps_of(messages)[-1].turn
            rows.append(BehaviourRow(f"{line}:{number}", messages[:-1], group.tools, answer.calls, False, answer.text))
    return rows
