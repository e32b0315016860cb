"""BFCL's rows, changed so that they measure what the gists carry."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hdgist.messages import Call
from hdgist.tools import Tool

from ..scrambling import scramble
from .bfcl import BfclRow, read_bfcl

CHOICES = 20


@dataclass(frozen=True)
class ChoiceRow(BfclRow):
    def credit(self, calls: Sequence[Call]) -> float:
        """Only the choice of tool counts."""
        return {call.name for call in calls} == self.answers[0].keys()


def scrambled(data: Path) -> list[BfclRow]:
    """Rows where neither a name, the order nor a type says which of two required values goes where."""
    return [_scrambled(row) for row in read_bfcl(data, "simple_python") if _has_required_twins(row.tools[0])]


def undescribed(data: Path) -> list[BfclRow]:
    """The control for `scrambled`: the same rows, with nothing left that tells their arguments apart."""
    return [replace(row, tools=[_undescribed(row.tools[0])]) for row in scrambled(data)]


def among_20(data: Path) -> list[BfclRow]:
    """Each request of simple_python, with the tools of other rows beside its own."""
    rows = read_bfcl(data, "simple_python")
    pool = {row.tools[0].name: row.tools[0] for row in rows}

    def choices(row: BfclRow) -> list[Tool]:
        others = [tool for name, tool in pool.items() if name != row.tools[0].name]
        return [*row.tools, *random.Random(row.id).sample(others, min(len(others), CHOICES - 1))]

    return [ChoiceRow(row.id, row.messages, choices(row), row.answers) for row in rows]


PROBES: dict[str, Callable[[Path], list[BfclRow]]] = {
    probe.__name__: probe for probe in (scrambled, undescribed, among_20)
}


def _has_required_twins(tool: Tool) -> bool:
    properties = tool.parameters.get("properties", {})
    types = Counter(str(properties.get(name, {}).get("type")) for name in tool.parameters.get("required", []))
    return max(types.values(), default=0) > 1


def _scrambled(row: BfclRow) -> BfclRow:
    renaming = scramble(row.tools[0], random.Random(row.id), name=False, arguments=True)
    renamed = [renaming.apply(Call(*named)) for answer in row.answers for named in answer.items()]
    return replace(row, tools=[renaming.tool], answers=[{call.name: call.arguments} for call in renamed])


def _undescribed(tool: Tool) -> Tool:
    properties = {name: schema | {"description": ""} for name, schema in tool.parameters["properties"].items()}
    return replace(tool, parameters=tool.parameters | {"properties": properties})
