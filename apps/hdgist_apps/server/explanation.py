"""What the page draws: a reply, and the names and gists that the real mask let each of its tokens see."""

import codecs
import threading
import time
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from hdgist.gist_format import GISTS
from hdgist.layout import NONE, ROOT, Layout
from hdgist.loading.tool_files import parse_tools_text
from hdgist.runtime.caller import ToolCaller

_GIST_NAMES = dict(zip(GISTS, ("tool", "arg", "value"), strict=True))


class ExplainRequest(BaseModel):
    request: str
    tools: str  # as pasted: anything that a tools file may hold

    def answer(self, caller: ToolCaller, cancel: threading.Event) -> dict[str, Any]:
        tools = parse_tools_text(self.tools, "the tools field")
        start = time.perf_counter()
        reply, layout = caller.trace(self.request, tools, cancel=cancel)
        seconds = time.perf_counter() - start

        by_tool = [_pieces(layout, thread.tokens) for thread in layout.tools()]
        pieces = [piece for own in by_tool for piece in own]
        written = layout.current.tokens[len(layout.vocabulary.reply_header) :]
        # A token is chosen from what the token before it sees.
        seen: Any = (
            layout.mask([token - 1 for token in written], [piece["token"] for piece in pieces]) if written else []
        )
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return {
            "reply": reply.as_dict(),
            "seconds": seconds,
            "compressed_tools": reply.usage.compressed_tools,
            "json_tokens": sum(map(caller.renderer.json_tokens, tools)),
            "attended_tokens": layout.gates.count(ROOT),
            "tools_given": len(tools),
            "tools": by_tool,
            "tokens": [
                {
                    "text": decoder.decode(layout.vocabulary.bytes_of(layout.ids[token])),
                    "sees": row.nonzero()[0].tolist(),
                }
                for token, row in zip(written, seen, strict=True)
            ],
        }


def _pieces(layout: Layout, tokens: list[int]) -> list[dict[str, Any]]:
    """A tool's kept tokens: each name as one piece, and each gist as one."""

    def piece_of(token: int) -> tuple[int, int | None]:
        return layout.gates[token], token if layout.ids[token] in layout.vocabulary.markers else None

    pieces = []
    for (gate, gist), run in groupby(tokens, piece_of):
        if gate != NONE:
            members = list(run)
            text = layout.vocabulary.decode(layout.ids[token] for token in members)
            text = text if gist is None else _GIST_NAMES[layout.vocabulary.markers[layout.ids[gist]]]
            level = len(layout.scopes[gate].lineage)
            pieces.append({"token": members[0], "text": text, "gist": gist is not None, "level": level})
    return pieces
