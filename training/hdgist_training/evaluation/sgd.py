"""Schema-Guided Dialogue under the paper's protocol: the active intent's tool, a partial call, joint goal accuracy."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rapidfuzz import fuzz, utils

from hdgist.errors import HDGistError
from hdgist.loading.json_files import read_json
from hdgist.messages import Call
from hdgist.tools import Tool

from ..corpus import Conversation
from ..readers.sgd import intent_tool

# SGD-X words the schemas anew, from v1, the closest to the original, to v5.
_WORDINGS = ("v1", "v2", "v3", "v4", "v5")
CATEGORIES = ("test", *_WORDINGS, "dev", *(f"dev-{wording}" for wording in _WORDINGS))
ERRORS = ("missed", "extra", "hallucinated", "categorical_value", "regular_value")  # the paper's Table 3, I to V
_ROLES = {"USER": "user", "SYSTEM": "assistant"}

Service = dict[str, Any]


@dataclass(frozen=True)
class SgdRow:
    id: str
    messages: Conversation
    tools: list[Tool]
    state: dict[str, list[str]]  # each slot's reference values
    partial: bool = True

    def credit(self, calls: Sequence[Call]) -> float:
        """The product of the slots' scores. A missing or extra slot scores 0."""
        if len(calls) != 1 or calls[0].name != self.tools[0].name or calls[0].arguments.keys() != self.state.keys():
            return 0
        return math.prod(self._match(slot, str(value)) for slot, value in calls[0].arguments.items())

    @property
    def answers(self) -> list[Call]:
        return [Call(self.tools[0].name, {slot: values[0] for slot, values in self.state.items()})]

    def errors(self, calls: Sequence[Call]) -> list[str]:
        """The kinds of `ERRORS` in the first call, even an invalid one. One that cannot be read has no arguments."""
        written, slots = _arguments(calls[0]) if calls else {}, self.tools[0].parameters["properties"].keys()
        wrong = [slot for slot in written.keys() & self.state.keys() if self._match(slot, str(written[slot])) < 1]
        found = (
            self.state.keys() - written.keys(),
            (written.keys() & slots) - self.state.keys(),
            written.keys() - slots,
            [slot for slot in wrong if self._is_categorical(slot)],
            [slot for slot in wrong if not self._is_categorical(slot)],
        )
        return [kind for kind, cases in zip(ERRORS, found, strict=True) if cases]

    def _is_categorical(self, slot: str) -> bool:
        return "enum" in self.tools[0].parameters["properties"][slot]

    def _match(self, slot: str, value: str) -> float:
        if self._is_categorical(slot):
            return value in self.state[slot]
        ratios = (fuzz.token_sort_ratio(value, right, processor=utils.default_process) for right in self.state[slot])
        return round(max(ratios)) / 100


def _arguments(call: Call) -> dict[str, Any]:
    """An invalid call has no name, and its text for an argument."""
    try:
        return call.arguments if call.name else dict(json.loads(call.arguments["text"])["arguments"])
    except (KeyError, TypeError, ValueError):
        return {}


def read_sgd_rows(data: Path, category: str) -> list[SgdRow]:
    """One row for each user turn that has an intent. Every wording of a split has the same rows."""
    if category not in CATEGORIES:
        raise HDGistError(f"SGD has no category {category!r}; choose from {', '.join(CATEGORIES)}")
    split = "dev" if category.startswith("dev") else "test"
    folder = data / "sgd" / split
    wording = folder if category == split else data / "sgd/sgd_x/data" / category.removeprefix("dev-") / split
    pairs = zip(read_json(folder / "schema.json"), read_json(wording / "schema.json"), strict=True)
    intents = {key: intent for original, worded in pairs for key, intent in _intents(original, worded)}
    dialogues = (dialogue for file in sorted(folder.glob("dialogues_*.json")) for dialogue in read_json(file))
    return [row for dialogue in dialogues for row in _rows(dialogue, intents)]


Intent = tuple[Tool, dict[str, str]]  # and the tool's name for each slot that it takes


def _intents(original: Service, worded: Service) -> Iterator[tuple[tuple[str, str], Intent]]:
    """SGD-X keeps the order of slots and intents, which is all that links its names to the dialogues'."""
    names = {slot["name"]: other["name"] for slot, other in zip(original["slots"], worded["slots"], strict=True)}
    for intent, other in zip(original["intents"], worded["intents"], strict=True):
        slots = {name: names[name] for name in (*intent["required_slots"], *intent["optional_slots"])}
        yield (original["service_name"], intent["name"]), (intent_tool(other, worded), slots)


def _rows(dialogue: dict[str, Any], intents: dict[tuple[str, str], Intent]) -> Iterator[SgdRow]:
    messages = [{"role": _ROLES[turn["speaker"]], "content": turn["utterance"]} for turn in dialogue["turns"]]
    for index, turn in enumerate(dialogue["turns"]):
        frame = turn["frames"][-1]
        if turn["speaker"] == "USER" and (intent := intents.get((frame["service"], frame["state"]["active_intent"]))):
            tool, slots = intent
            state = {slots[name]: values for name, values in frame["state"]["slot_values"].items() if name in slots}
            yield SgdRow(f"{dialogue['dialogue_id']}:{index}", messages[: index + 1], [tool], state)
