"""A tool as a tree of entries: the tool, its arguments, their nested properties and their allowed values."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .errors import ToolError
from .limits import MAX_DEPTH, MAX_SCHEMA_VISITS
from .schemas import UNIONS, Schema, resolve, types_of
from .tools import Tool

_BOUNDS = {
    "minimum": "min",
    "maximum": "max",
    "exclusiveMinimum": "above",
    "exclusiveMaximum": "below",
    "pattern": "pattern",
}
_ARGS_BLOCK = re.compile(
    r"^(?P<indent>[ \t]*)(?:Args|Arguments|Parameters|Params):[ \t]*\n(?P<body>.*?)"
    r"(?=^[ \t]*(?:Returns?|Raises|Yields|Examples?|Notes?):|\n[ \t]*\n(?!(?P=indent)[ \t])|\Z)",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Entry:
    name: str
    description: str = ""
    required: bool = False
    types: list[str] = field(default_factory=list)
    facts: list[str] = field(default_factory=list)  # format, bounds and default
    values: dict[str, str] = field(default_factory=dict)  # each allowed value as JSON, and its description
    properties: dict[str, "Entry"] = field(default_factory=dict)

    @property
    def type_name(self) -> str:
        """Such as "integer or null". "array of string" makes a plain "array" redundant."""
        specific = [name for name in self.types if not any(other.startswith(f"{name} of") for other in self.types)]
        return " or ".join(specific) or "any"

    def walk(self) -> Iterator["Entry"]:
        yield self
        for entry in self.properties.values():
            yield from entry.walk()

    def without_padding(self, value: Any) -> Any:
        """`value` less the nulls that its schema does not ask for, which is how table exports write absent keys."""
        if isinstance(value, list):
            return [self.without_padding(item) for item in value]
        if not isinstance(value, dict):
            return value
        entries = {name: self.properties.get(name, Entry(name)) for name in value}
        return {
            name: entry.without_padding(value[name]) if entry.properties else value[name]
            for name, entry in entries.items()
            if value[name] is not None or entry.required or "null" in (*entry.types, *entry.values)
        }

    def in_call_order(self, value: Any) -> Any:
        """`value` with its keys in the order that the grammar enforces."""
        if isinstance(value, list):
            return [self.in_call_order(item) for item in value]
        if not isinstance(value, dict):
            return value
        known = {name: entry.in_call_order(value[name]) for name, entry in self.properties.items() if name in value}
        return known | {name: item for name, item in value.items() if name not in known}


def outline(tool: Tool) -> Entry:
    root = Entry(tool.name)
    _Walk(tool).absorb(root, tool.parameters, ("#",))
    root.description = _squeeze(_share_out_args_block(tool.description, root.properties)) or root.description
    return root


class _Walk:
    """Folds references, unions and array items into the entry of the property that holds them."""

    def __init__(self, tool: Tool) -> None:
        self.tool, self.visits = tool, 0

    def absorb(self, entry: Entry, schema: Any, references: tuple[str, ...], within: str = "") -> None:
        if not isinstance(schema, dict):
            return
        self.visits += 1
        if self.visits > MAX_SCHEMA_VISITS or len(references) > MAX_DEPTH:
            raise ToolError(f"tool {self.tool.name!r}: its references expand to a schema that is too large")
        self._describe(entry, schema, within)
        if reference := schema.get("$ref"):
            if reference in references:
                _add(entry.types, f"{within}object like its parent")
            else:
                self.absorb(entry, resolve(reference, self.tool.parameters), (*references, reference), within)
        for name, child in schema.get("properties", {}).items():
            nested = entry.properties.setdefault(name, Entry(name))
            nested.required |= name in schema.get("required", [])
            self.absorb(nested, child, references)
        for item in (*schema.get("prefixItems", []), schema.get("items")):
            self.absorb(entry, item, references, f"{within}array of ")
        for keyword in (*UNIONS, "allOf"):
            for branch in schema.get(keyword, []):
                self.absorb(entry, branch, references, within)

    def _describe(self, entry: Entry, schema: Schema, within: str) -> None:
        description = _squeeze(schema.get("description", ""))
        if "const" in schema:
            entry.values[_json(schema["const"])] = description
        elif not entry.description:
            entry.description = description
        for value in schema.get("enum", []):
            entry.values.setdefault(_json(value), "")
        for name in types_of(schema):
            _add(entry.types, within + name)
        if "format" in schema:
            _add(entry.facts, str(schema["format"]))
        for keyword, word in _BOUNDS.items():
            if keyword in schema:
                _add(entry.facts, f"{word} {schema[keyword]}")
        if schema.get("default") is not None:
            _add(entry.facts, f"default {_json(schema['default'])}")


def _share_out_args_block(docstring: str, arguments: dict[str, Entry]) -> str:
    """Move each line of an `Args:` block to its argument, and return what is left of the docstring."""
    block = _ARGS_BLOCK.search(docstring.replace("\r\n", "\n"))
    if not block or not arguments:
        return docstring
    names = "|".join(map(re.escape, arguments))
    line = rf"^[ \t]*(?:[-*][ \t]+)?[`*]*({names})[`*]*[ \t]*(?:\([^\n]*?\))?[ \t]*(?::|- )"
    unclaimed, *pairs = re.split(line, block["body"], flags=re.MULTILINE)
    if not pairs:
        return docstring
    for name, text in zip(pairs[::2], map(_squeeze, pairs[1::2]), strict=True):
        entry = arguments[name]
        entry.description = text if entry.description in text else f"{entry.description} {text}"
    return f"{block.string[: block.start()]} {unclaimed} {block.string[block.end() :]}"


def _add(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _squeeze(text: str) -> str:
    return " ".join(text.split())
