"""The paper's call syntax, `{a1="NYC", a3=a3.2}`: arguments and categorical values go by their place in the tool."""

import json
import re
from collections.abc import Mapping
from typing import Any

from .outline import Entry, outline
from .schemas import Schema
from .tools import Tool

_STRING = re.compile(r'"(?:[^"\\]|\\.)*(?:"|\\?$)')  # which may still be open
_OPEN_IN_CALL = re.compile(r"(a\d+)=[^,}]*$")
_OPEN_IN_DOCUMENTATION = re.compile(r"\n(a\d+):[^\n]*\Z")
_KEY = re.compile(r"(a\d+)=")
_BARE_VALUE = re.compile(r"[^,}]*")
_JSON = json.JSONDecoder()


def argument_index(number: int) -> str:
    return f"a{number}"


def open_in_call(written: str) -> str | None:
    """The index of the argument whose value is being written."""
    found = _OPEN_IN_CALL.search(_STRING.sub("", written))
    return found[1] if found else None


def open_in_documentation(written: str) -> str | None:
    """The index of the argument whose line is being reconstructed."""
    found = _OPEN_IN_DOCUMENTATION.search(written)
    return found[1] if found else None


class Index:
    def __init__(self, root: Entry) -> None:
        self.root = root
        self.arguments = {argument_index(number): entry for number, entry in enumerate(root.properties.values(), 1)}

    @classmethod
    def of(cls, name: str, parameters: Schema) -> "Index":
        return cls(outline(Tool(name, "", parameters)))

    def values(self, key: str) -> dict[str, str]:
        """Each value of a categorical argument as JSON, by its index. Empty for any other argument."""
        entry = self.arguments.get(key, Entry(key))
        is_list = any(name.startswith("array") for name in entry.types)
        return {} if is_list else {f"{key}.{number}": literal for number, literal in enumerate(entry.values, 1)}

    def write(self, arguments: Mapping[str, Any]) -> str:
        pairs = []
        for key, entry in self.arguments.items():
            if entry.name in arguments:
                literal = json.dumps(arguments[entry.name], ensure_ascii=False)
                indexes = {value: index for index, value in self.values(key).items()}
                pairs.append(f"{key}={indexes.get(literal, literal)}")
        return f"{{{', '.join(pairs)}}}"

    def as_json(self, written: str) -> str:
        """The call under its real names. A wrong index stays as written, for the schema's check to find."""
        if not (written.startswith("{") and written.endswith("}")):
            raise ValueError("it needs braces around its arguments")
        arguments, rest = {}, written[1:-1].strip()
        while rest:
            if not (key := _KEY.match(rest)):
                raise ValueError(f"an argument's index should come before {rest!r:.40}")
            name = self.arguments[key[1]].name if key[1] in self.arguments else key[1]
            arguments[name], rest = self._value(key[1], rest[key.end() :])
            rest = rest.removeprefix(",").lstrip()
        return json.dumps({"name": self.root.name, "arguments": arguments}, ensure_ascii=False)

    def _value(self, key: str, text: str) -> tuple[Any, str]:
        """The value that `text` starts with, and what follows it."""
        try:
            value, end = _JSON.raw_decode(text)
        except ValueError:
            value = _BARE_VALUE.findall(text)[0]
            end = len(value)
        if values := self.values(key):
            value = json.loads(values[text[:end]]) if text[:end] in values else f"{text[:end]} (no index of {key})"
        return value, text[end:]
