import json

import numpy as np
import pytest

from hdgist import HDGistError, layout
from hdgist.call_scanner import CallScanner
from hdgist.gist_format import CALL, END_CALL, GISTS, Marker
from hdgist.layout import NONE, Layout
from hdgist.outline import outline
from hdgist.tools import Tool
from tiny import LIGHT, TOOLS, WEATHER, calls, prompt, tool, user


def kept_and_seen(laid_out):
    """The names and gists that the last token sees."""
    seen = laid_out.mask([len(laid_out) - 1])[0]
    kept = seen & (np.array(laid_out.gates) != NONE)
    pieces = zip(map(laid_out.vocabulary.bytes_of, laid_out.ids), kept, strict=True)
    text = b"".join(piece if is_kept else b" " for piece, is_kept in pieces).decode()
    for gist in GISTS:
        text = text.replace(gist, " ")
    return text.split()


def test_the_grid_in_the_docstring(renderer, vocabulary):
    laid_out = Layout(vocabulary, prompt(renderer, [user("?")], [tool("A", "~", x={"enum": ["v"]}), tool("B")]))
    first, second = (thread.tokens for thread in laid_out.tools())

    def find(tokens, text):
        kept = [token for token in tokens if laid_out.gates[token] != NONE or text == "~"]
        return next(token for token in kept if vocabulary.bytes_of(laid_out.ids[token]) == text.encode())

    request = laid_out.threads[laid_out.current.continues].tokens[-1]
    in_first = ("A", "~", Marker.GIST_TOOL, "x", Marker.GIST_ARG, "v", Marker.GIST_VALUE)
    columns = [0, *(find(first, text) for text in in_first), find(second, "B"), second[-1], request]
    rows = [second[-1], request, len(laid_out) - 1]
    for written in (f'{CALL}{{"name": "A"', ', "arguments": {"x"'):
        laid_out.extend(vocabulary.template(written))
        rows.append(len(laid_out) - 1)
    drawn = [[cell == "#" for cell in line[22:].split()] for line in layout.__doc__.strip().split("\n")[-5:]]
    assert laid_out.mask(rows, columns).tolist() == drawn


def test_scopes_open_and_close_as_a_call_is_written(renderer, vocabulary):
    nested = tool("t", to={"type": "array", "items": {"properties": {"kind": {"enum": ["k1"]}}}}, _id={"enum": ["i1"]})
    laid_out = Layout(vocabulary, prompt(renderer, [user("?")], [nested, tool("u", z={})]))
    for written, seen in [
        (f'{CALL}{{"name": "t', "t u"),
        ('", "arguments": {"to', "t to _id u"),
        ('": [{"kin', "t to kind _id u"),
        ('d": "', "t to kind k1 _id u"),
        ('a \\" }, {', "t to kind k1 _id u"),
        ('"}, {', "t to kind _id u"),
        ('}], "_id": ', "t to _id i1 u"),
        ('"i1"}}', "t u"),
        (f'{END_CALL}\n{CALL}{{"name": "u"', "t u z"),
    ]:
        laid_out.extend(vocabulary.template(written))
        assert kept_and_seen(laid_out) == seen.split(), written


def test_the_scanner_reads_escapes_and_ignores_an_argument_called_name():
    scanner = CallScanner()
    scanner.feed(json.dumps({"name": 'é"', "arguments": {"name": "other", "b\\": 1}}).encode()[:-3])
    assert scanner.path == ('é"', "b\\")


def test_history_sees_no_tool_and_a_finished_reply_leaves_no_trace(renderer, vocabulary):
    ids = prompt(renderer, [user("?"), calls(("light", {"on": True}))], TOOLS, open_reply=False)
    laid_out = Layout(vocabulary, ids)
    conversation, reply = laid_out.threads[-2:]
    laid_out.extend(vocabulary.text("x"))
    assert kept_and_seen(laid_out) == []
    assert not laid_out.mask([len(laid_out) - 1], reply.tokens).any()
    assert laid_out.positions[-1] == laid_out.positions[conversation.tokens[-2]] + 1


def test_every_tool_ends_at_one_position_and_sees_nothing_after_it(renderer, vocabulary):
    laid_out = Layout(vocabulary, prompt(renderer, [user("?")], TOOLS))
    positions = np.array(laid_out.positions)
    assert {positions[thread.tokens[-1]] for thread in laid_out.tools()} == {vocabulary.format.tool_span - 1}
    assert not (laid_out.mask() & (positions[None] > positions[:, None])).any()


def test_the_contract_travels_in_the_ids_and_is_never_run(renderer, vocabulary):
    plain, forced = (
        Layout(vocabulary, prompt(renderer, [user("?")], TOOLS, tool_choice=choice)) for choice in (None, "light")
    )
    assert (plain.contract().only, forced.contract().only) == (None, "light")
    assert (plain.ids, plain.positions) == (forced.ids, forced.positions)


def test_a_reconstruction_sees_what_it_names_and_no_conversation(renderer, vocabulary):
    root = outline(Tool.parse(WEATHER))
    cue, _ = renderer.reconstruction([root, root.properties["unit"]])
    laid_out = Layout(vocabulary, prompt(renderer, [user("?")], [WEATHER, LIGHT]) + cue + vocabulary.text(":"))
    assert kept_and_seen(laid_out) == ["weather", "city", "unit", "celsius", "kelvin", "light"]
    assert not laid_out.mask([len(laid_out) - 1], laid_out.threads[-3].tokens + laid_out.threads[-2].tokens).any()


def test_the_ablation_keeps_only_names(renderer, vocabulary):
    laid_out = Layout(vocabulary, prompt(renderer, [user("?")], [WEATHER]), hide_gists=True)
    assert kept_and_seen(laid_out) == ["weather"]
    assert not laid_out.mask([len(laid_out) - 1], laid_out.tools()[0].tokens[-1:]).any()


def test_ids_cut_from_the_left_are_refused(renderer, vocabulary):
    ids = prompt(renderer, [user("?")], [WEATHER])
    with pytest.raises(HDGistError, match="closes nothing"):
        Layout(vocabulary, ids[ids.index(vocabulary.ids[Marker.NAME]) + 1 :])
