"""The paper's format (sections 3.1 to 3.3), and its baselines. No name is shown, and only gists are kept:

Search for flights.
a1: Destination<arg>
a2: Number of stops, values=[a2.1: 1<value>, a2.2: 0<value>]<arg>
"""

from collections.abc import Sequence

from .contract import Contract
from .errors import RequestError
from .gist_format import CALL, END_CALL, IndexedFormat, Marker
from .index import Index
from .messages import Turn
from .outline import Entry, outline
from .rendering import Renderer
from .tools import Tool
from .vocabulary import Vocabulary

Parts = list[str | Marker]


def renderer_for(vocabulary: Vocabulary) -> Renderer:
    return IndexedRenderer(vocabulary) if vocabulary.format.is_indexed else Renderer(vocabulary)


class IndexedRenderer(Renderer):
    def reply(self, turn: Turn, tools: Sequence[Tool]) -> list[int]:
        tool = only_tool(tools)
        if [call.name for call in turn.calls] != [tool.name]:
            raise RequestError(f"in the indexed format a reply is exactly one call, here to {tool.name!r}")
        written = self._text(Index(outline(tool)).write(turn.calls[0].arguments))
        return [self._ids[CALL], *written, self._ids[END_CALL], self.vocabulary.end_of_turn]

    def reconstruction(self, path: Sequence[Entry]) -> tuple[list[int], list[int]]:
        """The paper's [SEP], then the whole documentation. For an argument, the lines before its own are the cue."""
        lines = _without_markers(_parts(Index(path[0]))).split("\n")
        given = 1 + list(path[0].properties).index(path[1].name) if len(path) > 1 else 0
        cue = [self._ids[Marker.RECONSTRUCT], *self._text("".join(f"{line}\n" for line in lines[:given]))]
        return cue, [*self._text("\n".join(lines[given:])), self.vocabulary.end_of_turn]

    def _opening(self, contract: Contract) -> list[int]:
        only_tool(contract.tools)
        return super()._opening(contract)

    def _abridgeable(self, root: Entry) -> list[Entry]:
        """A value that is not listed has no index, so it could not be written."""
        return []

    def _documentation(self, root: Entry) -> list[int]:
        settings = self.vocabulary.format
        assert isinstance(settings, IndexedFormat)
        parts = _parts(Index(root))
        text = _without_markers(parts)
        # The baselines keep their tokens one level down, where the arguments' gists are, in view of the conversation.
        styles: dict[str, Parts] = {
            "hierarchical": parts,
            "arguments": [part for part in parts if part is not Marker.GIST_VALUE],
            "static": _entry(text, *[Marker.GIST_TOOL] * settings.static_gists),
            "none": _entry(Marker.NAME, text, Marker.END_NAME),
        }
        return [
            token
            for part in _entry(*styles[settings.gists])
            for token in ([self._ids[part]] if isinstance(part, Marker) else self._text(part))
        ]


def only_tool(tools: Sequence[Tool]) -> Tool:
    if len(tools) != 1:
        raise RequestError(f"the indexed format takes exactly one tool, as the paper does, and not {len(tools)}")
    return tools[0]


def _parts(index: Index) -> Parts:
    parts: Parts = [_about(index.root)]
    for key, entry in index.arguments.items():
        values: Parts = []
        for value, literal in index.values(key).items():
            shown = literal[1:-1] if literal.startswith('"') else literal
            about = f" ({entry.values[literal]})" if entry.values[literal] else ""
            values += _entry(f"{', ' if values else ', values=['}{value}: {shown}{about}", Marker.GIST_VALUE)
        kind = "" if values or entry.types == ["string"] else f" ({entry.type_name})"
        parts += _entry(f"\n{key}: {_about(entry)}{kind}", *values, "]" if values else "", Marker.GIST_ARG)
    return parts


def _without_markers(parts: Parts) -> str:
    return "".join(part for part in parts if not isinstance(part, Marker))


def _about(entry: Entry) -> str:
    return entry.description or " ".join(entry.name.split())


def _entry(*parts: str | Marker) -> Parts:
    return [Marker.ENTRY, *parts, Marker.END_ENTRY]
