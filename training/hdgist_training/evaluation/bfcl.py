"""The Berkeley Function Calling Leaderboard's single-turn categories, and its rules for a right call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hdgist.loading.json_files import read_json_lines
from hdgist.messages import Call
from hdgist.tools import Tool, parse_tools

CATEGORIES = (
    "simple_python",
    "multiple",
    "parallel",
    "parallel_multiple",
    "irrelevance",
    "live_simple",
    "live_multiple",
    "live_irrelevance",
)
_MAY_BE_ABSENT = ""

Accepted = dict[str, list[Any]]  # each argument's acceptable values


@dataclass(frozen=True)
class BfclRow:
    id: str
    messages: list[dict[str, Any]]
    tools: list[Tool]
    answers: list[dict[str, Accepted]]  # one {tool name: accepted arguments} a call
    partial: bool = False

    def credit(self, calls: Sequence[Call]) -> float:
        """Whether the calls pair off with the answers, in any order."""
        return self._pair_off(list(calls), self.answers)

    def _pair_off(self, calls: list[Call], answers: list[dict[str, Accepted]]) -> bool:
        if not calls or len(calls) != len(answers):
            return len(calls) == len(answers)
        return any(
            self._is_right(calls[0], answer) and self._pair_off(calls[1:], answers[:index] + answers[index + 1 :])
            for index, answer in enumerate(answers)
        )

    def _is_right(self, call: Call, answer: dict[str, Accepted]) -> bool:
        schema = next((tool.parameters for tool in self.tools if tool.name == call.name), None)
        if schema is None or call.name not in answer:
            return False
        properties = schema.get("properties", {})
        return (
            set(schema.get("required", [])) <= call.arguments.keys() <= properties.keys()
            and not any(
                isinstance(value, float) and properties[name].get("type") == "integer"
                for name, value in call.arguments.items()
            )
            and _fits(call.arguments, answer[call.name])
        )


def read_bfcl(data: Path, category: str) -> list[BfclRow]:
    name = f"BFCL_v4_{category}.json"
    questions = read_json_lines(data / "bfcl" / name)
    if category.endswith("irrelevance"):
        answers: dict[str, Any] = {row["id"]: [] for row in questions}
    else:
        answers = {row["id"]: row["ground_truth"] for row in read_json_lines(data / "bfcl/possible_answer" / name)}
    return [
        BfclRow(row["id"], row["question"][0], parse_tools(row["function"]), answers[row["id"]]) for row in questions
    ]


def _fits(arguments: dict[str, Any], accepted: Accepted) -> bool:
    return arguments.keys() <= accepted.keys() and all(
        any(_same(arguments[name], option) for option in options) if name in arguments else _MAY_BE_ABSENT in options
        for name, options in accepted.items()
    )


def _same(value: Any, option: Any) -> bool:
    if isinstance(option, dict):
        accepted = {name: options if isinstance(options, list) else [options] for name, options in option.items()}
        return isinstance(value, dict) and _fits(value, accepted)
    if isinstance(option, list):
        return isinstance(value, list) and len(value) == len(option) and all(map(_same, value, option))
    if isinstance(option, str):
        return isinstance(value, str) and _standardize(value) == _standardize(option)
    return isinstance(value, bool) == isinstance(option, bool) and value == option


def _standardize(text: str) -> str:
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')
