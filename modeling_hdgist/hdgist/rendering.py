"""The one place where tools and conversations become token ids, for training and inference alike.

A tool reads as terse lines. Each entry keeps its name and its gists; the rest is seen only while compressing:

    Tool "get_weather": Current weather in a city.<tool>
    city (string): Name of the city<arg>
    unit (string, optional): Temperature unit One of "celsius<value>", "fahrenheit<value>"<arg>
    Required: city<tool>
"""

import json
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

from .contract import Contract
from .errors import ToolError
from .gist_format import CALL, END_CALL, END_RESULT, RESULT, WITHDRAW, Marker
from .messages import Call, Turn, check_length
from .outline import Entry, outline
from .tools import Tool
from .vocabulary import Vocabulary

NO_RESULT = "(no result)"
REMEMBERED_TOOLS = 2048
LONG_ENUM = 50  # values
ENUM_EXAMPLES = 5


class Renderer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._text, self._ids = vocabulary.text, vocabulary.ids
        self.prefix = self._message("system", vocabulary.template(vocabulary.format.prefix))
        self.tool = lru_cache(REMEMBERED_TOOLS)(self._tool)

    def __reduce__(self) -> tuple[type["Renderer"], tuple[Vocabulary]]:
        # The remembered tools are bound to this instance, so a copy starts afresh.
        return type(self), (self.vocabulary,)

    def prompt(self, turns: Sequence[Turn], contract: Contract, *, open_reply: bool = True) -> list[int]:
        """A whole request. Unless a reply is opened, a last assistant turn is rendered as the model would write it."""
        check_length(turns)
        live = [self._ids[Marker.LIVE], *self.vocabulary.reply_header]
        if open_reply:
            return [*self._opening(contract), *self._history(turns), *live]
        last = turns[-1]
        if last.role != "assistant" or any(call.result is not None for call in last.calls):
            return [*self._opening(contract), *self._history(turns)]
        return [*self._opening(contract), *self._history(turns[:-1]), *live, *self.reply(last, contract.tools)]

    def turn(self, turn: Turn) -> list[int]:
        """A turn as history, followed by the results of its calls."""
        ids = self._message(turn.role, self._body(turn.text, turn.calls))
        if not turn.calls:
            return ids
        results: list[int] = []
        for call in turn.calls:
            result = NO_RESULT if call.result is None else call.result
            results += [*self._text("\n"), self._ids[RESULT], *self._text(f"\n{result}\n"), self._ids[END_RESULT]]
        return ids + self._message("user", results)

    def reply(self, turn: Turn, tools: Sequence[Tool]) -> list[int]:
        """An assistant turn as the model writes it, from after its header to the end of the turn."""
        called = {call.name for call in turn.calls}
        outlines = {tool.name: outline(tool) for tool in tools if tool.name in called}
        calls = [
            Call(call.name, outlines.get(call.name, Entry(call.name)).in_call_order(call.arguments))
            for call in turn.calls
        ]
        return [*self._body(turn.text, calls), self.vocabulary.end_of_turn]

    def withdrawal(self, call: Call, tool: Tool) -> list[int]:
        """A call up to the first required argument that it lacks, where the model gives it up."""
        root = outline(tool)
        lacking = next(name for name, entry in root.properties.items() if entry.required and name not in call.arguments)
        given = takewhile(lambda name: name != lacking, root.properties)
        arguments = {name: call.arguments[name] for name in given if name in call.arguments} | {lacking: 0}
        written = _call_text(Call(call.name, root.in_call_order(arguments))).removesuffix(" 0}}")
        return [self._ids[CALL], *self._text(f"\n{written}"), *self._text(WITHDRAW)]

    def reconstruction(self, path: Sequence[Entry]) -> tuple[list[int], list[int]]:
        """The cue that names a tool or one of its arguments, and the documentation to write back from its gists."""
        cue = [self._ids[Marker.RECONSTRUCT]]
        for entry in path:
            cue += [*self._text("\n"), *self._name(entry.name)]
        text = _argument_text(path[-1]) if len(path) > 1 else f": {path[0].description}"
        return cue, [*self._text(text), self.vocabulary.end_of_turn]

    def json_tokens(self, tool: Tool) -> int:
        """What the tool costs uncompressed: OpenAI-shaped JSON, as chat templates send it."""
        return len(self._text(json.dumps(tool.as_openai(), ensure_ascii=False)))

    def _opening(self, contract: Contract) -> list[int]:
        if not contract.tools:
            return []
        return [
            *self.prefix,
            *(token for tool in contract.tools for token in self.tool(tool)),
            *(self._ids[Marker.CONTRACT], *self._text(contract.as_json()), self._ids[Marker.END_CONTRACT]),
            self._ids[Marker.CONVERSATION],
        ]

    def _history(self, turns: Sequence[Turn]) -> list[int]:
        return [token for turn in turns for token in self.turn(turn)]

    def _message(self, role: str, body: list[int]) -> list[int]:
        header = self.vocabulary.template(self.vocabulary.format.role_header.format(role=role))
        return [*header, *body, self.vocabulary.end_of_turn, *self._text("\n")]

    def _body(self, text: str, calls: Sequence[Call]) -> list[int]:
        ids = self._text(text)
        for call in calls:
            ids += [*self._text("\n" if ids else ""), self._ids[CALL], *self._text(f"\n{_call_text(call)}\n")]
            ids.append(self._ids[END_CALL])
        return ids

    def _tool(self, tool: Tool) -> tuple[int, ...]:
        root = outline(tool)
        room = self.vocabulary.format.tool_span - self.prefix.index(self._ids[Marker.TOOL_GAP])
        enums = self._abridgeable(root)
        while (length := self.vocabulary.count_run(ids := self._documentation(root))) > room:
            if not enums:
                raise ToolError(
                    f"tool {tool.name!r} is {length:,} tokens long and this model reads up to {room:,}; "
                    "shorten its descriptions or split it"
                )
            _keep_only_examples(enums.pop())
        return tuple(ids)

    def _abridgeable(self, root: Entry) -> list[Entry]:
        return sorted((entry for entry in root.walk() if len(entry.values) > LONG_ENUM), key=lambda e: len(e.values))

    def _documentation(self, root: Entry) -> list[int]:
        required = ", ".join(name for name, entry in root.properties.items() if entry.required) or "nothing"
        body = [
            *self._gisted(f'": {root.description}'.rstrip(), Marker.GIST_TOOL),
            *(token for entry in root.properties.values() for token in self._argument(entry, depth=0)),
            # Whether to call at all is decided at level 1, so one tool gist must come after the arguments.
            *self._text(f"\nRequired: {required}"),
            self._ids[Marker.GIST_TOOL],
        ]
        return self._entry('Tool "', root.name, body)

    def _argument(self, entry: Entry, depth: int) -> list[int]:
        values: list[int] = []
        lead, closing = " One of ", ""
        for literal, description in entry.values.items():
            quote = '"' if literal.startswith('"') else ""
            name = literal.removeprefix(quote).removesuffix(quote)
            about = self._gisted(f"{quote} ({description})" if description else "", Marker.GIST_VALUE)
            values += self._entry(closing + lead + quote, name, about)
            lead, closing = ", ", "" if description else quote
        body = self._gisted(_argument_text(entry), Marker.GIST_ARG, before_last=values + self._text(closing))
        for nested in entry.properties.values():
            body += self._argument(nested, depth + 1)
        return self._entry("\n" + "-" * depth, entry.name, body)

    def _entry(self, lead: str, name: str, body: list[int]) -> list[int]:
        return [self._ids[Marker.ENTRY], *self._text(lead), *self._name(name), *body, self._ids[Marker.END_ENTRY]]

    def _name(self, name: str) -> list[int]:
        # Encoded alone, a name has the tokens that a call writes after its opening quote.
        return [self._ids[Marker.NAME], *self._text(name), self._ids[Marker.END_NAME]]

    def _gisted(self, text: str, gist: Marker, before_last: Sequence[int] = ()) -> list[int]:
        """`text` in equal parts, each followed by a gist."""
        tokens = self._text(text)
        parts = max(1, math.ceil(len(tokens) / self.vocabulary.format.tokens_per_gist))
        ids: list[int] = []
        for part in range(parts):
            ids += [*tokens[part * len(tokens) // parts : (part + 1) * len(tokens) // parts], self._ids[gist]]
        return [*ids[:-1], *before_last, ids[-1]]


def _call_text(call: Call) -> str:
    return json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False, default=str)


def _keep_only_examples(entry: Entry) -> None:
    """For an enum too long to read. The examples show how its values are spelled, and the grammar knows them all."""
    examples = list(entry.values)[:: len(entry.values) // ENUM_EXAMPLES][:ENUM_EXAMPLES]
    entry.description = f"{entry.description} For example {', '.join(examples)}".lstrip()
    entry.values = {}


def _argument_text(entry: Entry) -> str:
    facts = [entry.type_name, *([] if entry.required else ["optional"]), *entry.facts]
    return f" ({', '.join(facts)})" + (f": {entry.description}" if entry.description else "")
