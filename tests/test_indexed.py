"""The paper's format and its baselines."""

import json
import random

import numpy as np
import pytest
import torch

from hdgist import Checkpoint, ToolCaller, load_model, load_tokenizer
from hdgist.decoding import Token
from hdgist.encoding import Encoder, Usage
from hdgist.errors import CheckpointError, RequestError
from hdgist.gist_cache import GistCache
from hdgist.gist_format import CALL, END_CALL, GistFormat, Marker
from hdgist.index import Index
from hdgist.indexed_rendering import renderer_for
from hdgist.layout import NONE, Layout
from hdgist.outline import outline
from hdgist.replies import ReplyReader
from hdgist.tools import Tool
from hdgist.torch_backend import TorchBackend
from hdgist_training.corpus import Group
from hdgist_training.indexed_packing import IndexedPacker, shuffled
from hdgist_training.recipe import Recipe
from hdgist_training.trainer import Collator
from tiny import LIGHT, TIMER, WEATHER, calls, prompt, tool, user, write_lines

FLIGHT = Tool.parse(
    tool(
        "flight",
        "Flights",
        to={"type": "string", "description": "Destination"},
        seat={"description": "Seat", "enum": ["aisle", "window"]},
        stops={"description": "Stops", "enum": [1, 0]},
    )
)
CHAT = [user("Hi"), calls(("flight", {"stops": 0, "to": 'NYC, "a2=', "seat": "aisle"}))]
GISTS = ("hierarchical", "arguments", "static", "none")


def indexed(base, gists="hierarchical"):
    return Checkpoint.untrained(base, style="indexed", gists=gists, static_gists=3)


def readable(vocabulary, ids):
    text = vocabulary.decode(ids)
    for marker, short in {Marker.GIST_TOOL: "<G>", Marker.GIST_ARG: "<A>", Marker.GIST_VALUE: "<V>"}.items():
        text = text.replace(marker, short)
    return text


def drawn(layout, *threads):
    """What each run of these threads' tokens sees: the tool's gists one by one, its text, and the conversation."""
    (documentation,) = layout.tools()
    gists = [token for token in documentation.tokens if layout.ids[token] in layout.vocabulary.learned_ids]
    text = [token for token in documentation.tokens if token not in gists]
    conversation = next(thread.tokens for thread in layout.threads if thread.kind is Marker.CONVERSATION)
    runs = []
    for token in (token for thread in layout.threads if thread.kind in threads for token in thread.tokens):
        (row,) = layout.mask([token])
        cells = "".join(".#"[int(seen)] for seen in (*row[gists], row[text].any(), row[conversation].any()))
        if not runs or runs[-1][0] != cells:
            runs.append([cells, ""])
        runs[-1][1] += layout.vocabulary.decode([layout.ids[token]])
    return [(cells, written.rpartition(CALL)[2]) for cells, written in runs]


def example(base, gists="hierarchical"):
    renderer = renderer_for(indexed(base, gists).vocabulary)
    cue, copy = renderer.reconstruction([outline(FLIGHT)])
    return Layout(renderer.vocabulary, [*prompt(renderer, CHAT, [FLIGHT], open_reply=False), *cue, *copy])


@pytest.mark.parametrize(
    ("gists", "shown"),
    [
        (
            "hierarchical",
            "Flights\na1: Destination<A>\na2: Seat, values=[a2.1: aisle<V>, a2.2: window<V>]<A>"
            "\na3: Stops, values=[a3.1: 1<V>, a3.2: 0<V>]<A>",
        ),
        (
            "arguments",
            "Flights\na1: Destination<A>\na2: Seat, values=[a2.1: aisle, a2.2: window]<A>"
            "\na3: Stops, values=[a3.1: 1, a3.2: 0]<A>",
        ),
        (
            "static",
            "Flights\na1: Destination\na2: Seat, values=[a2.1: aisle, a2.2: window]"
            "\na3: Stops, values=[a3.1: 1, a3.2: 0]<G><G><G>",
        ),
    ],
)
def test_the_documentation_has_indexes_for_names_and_is_read_from_left_to_right(base, gists, shown):
    layout = example(base, gists)
    tokens = layout.tools()[0].tokens
    assert readable(layout.vocabulary, [layout.ids[token] for token in tokens]) == shown
    assert (layout.mask(tokens, tokens) == np.tri(len(tokens))).all()


def test_figure_2a_static_gists_are_all_that_is_seen_of_the_documentation(base):
    assert [cells for cells, _ in drawn(example(base, "static"), Marker.CONVERSATION, Marker.LIVE)] == ["###.#"]


def test_figure_2b_value_gists_are_seen_only_while_their_value_is_written(base):
    assert drawn(example(base), Marker.CONVERSATION, Marker.LIVE) == [
        # A V V A V V A, text, conversation
        ("#..#..#.#", '{a1="NYC, \\"a2=", a2'),
        ("####..#.#", "=a2.1"),
        ("#..#..#.#", ", a3"),
        ("#..####.#", "=a3.2"),
        ("#..#..#.#", "}</tool_call><|end_of_text|>"),
    ]


def test_figure_3_reconstruction_sees_gists_and_neither_the_conversation_nor_the_call(base):
    layout = example(base)
    assert drawn(layout, Marker.RECONSTRUCT) == [
        ("#..#..#..", "<|reconstruct|>Flights\na1: Destination\na2"),
        ("####..#..", ": Seat, values=[a2.1: aisle, a2.2: window]"),
        ("#..#..#..", "\na3"),
        ("#..####..", ": Stops, values=[a3.1: 1, a3.2: 0]<|end_of_text|>"),
    ]
    call, copy = (thread.tokens for thread in layout.threads[-2:])
    assert not layout.mask(copy, call).any()


def test_the_uncompressed_baseline_sees_all_of_the_documentation(base):
    layout = example(base, "none")
    assert layout.mask(layout.threads[2].tokens + layout.threads[3].tokens, layout.tools()[0].tokens).all()


@pytest.mark.parametrize("hide_gists", [False, True])
@pytest.mark.parametrize("gists", GISTS)
def test_cached_logits_equal_the_masked_pass(base, gists, hide_gists):
    checkpoint = indexed(base, gists)
    model, renderer = load_model(checkpoint), renderer_for(checkpoint.vocabulary)
    ids = prompt(renderer, CHAT, [FLIGHT], open_reply=False)[:-1]
    layout = Layout(checkpoint.vocabulary, ids, hide_gists=hide_gists)
    reply = layout.current.tokens
    _, cached = Encoder(TorchBackend(model), GistCache(None)).start(layout, Usage(), reply)
    masked = model(torch.tensor([ids])).logits[0, [layout.sources[token] for token in reply]].detach().numpy()
    assert (np.abs(np.array(cached) - masked).max() < 0.02 * masked.std()) == (not hide_gists or gists == "none")


@pytest.mark.parametrize("gists", GISTS)
def test_an_example_in_a_pack_sees_only_the_prefix_and_itself(base, gists):
    vocabulary = indexed(base, gists).vocabulary
    recipe = Recipe(base="", sources=[{"file": "-"}], reconstruction=1, pack_tokens=9999)
    (pack,) = IndexedPacker(renderer_for(vocabulary), recipe).pack([Group([FLIGHT], [CHAT, CHAT])])
    layout = Layout(vocabulary, pack.ids)
    first, second = (thread.tokens[0] for thread in layout.tools())
    mask = Collator(vocabulary)._mask(pack, layout)
    assert not mask[second:, first:second].any()
    assert mask[second:, [token for token in layout.tools()[1].tokens if layout.gates[token] != NONE]].any()


def test_shuffling_moves_arguments_and_values_and_a_call_still_means_the_same():
    rng, arguments = random.Random(0), CHAT[1]["tool_calls"][0]["function"]["arguments"]
    indexes = [Index(outline(shuffled(FLIGHT, rng))) for _ in range(200)]
    assert (
        len({index.write(arguments) for index in indexes}) == 3 * 2 * 2
    )  # the place of the text, and of each chosen value
    assert all(json.loads(index.as_json(index.write(arguments)))["arguments"] == arguments for index in indexes)


@pytest.mark.parametrize(
    ("written", "error"),
    [
        ('{a4="x"}', "'a4' was unexpected"),
        ("{a3=0}", "no index of a3"),
        ("{a3=a2.1}", "no index of a3"),
        ("{a3=a3.3}", "no index of a3"),
        ('{"x"}', "index should come before"),
        ('{a1="x"', "braces"),
    ],
)
def test_a_free_call_with_a_wrong_index_is_set_apart(base, written, error):
    vocabulary = indexed(base).vocabulary
    ids = [vocabulary.ids[CALL], *vocabulary.text(written), vocabulary.ids[END_CALL]]
    reply = ReplyReader(vocabulary, {"flight": FLIGHT.parameters}).read(map(Token, ids))
    assert not reply.tool_calls
    assert error in reply.invalid_tool_calls[0].error


@pytest.fixture(scope="module")
def untrained(base, tmp_path_factory):
    folder, checkpoint = tmp_path_factory.mktemp("indexed"), indexed(base)
    load_model(checkpoint).save_pretrained(folder)
    load_tokenizer(checkpoint).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("shape", [WEATHER, LIGHT, TIMER, tool("ping")], ids=lambda shape: shape["name"])
def test_constrained_calls_of_a_random_model_fit_their_schema_and_free_ones_do_not(untrained, shape):
    for free in (False, True):
        caller = ToolCaller(untrained, free=free)
        replies = [caller.call("Go", [shape], temperature=2, seed=seed, max_new_tokens=60) for seed in range(4)]
        assert [len(reply.tool_calls) for reply in replies] == [0 if free else 1] * 4


def test_generate_and_parse_response_speak_the_format(base):
    model, tokenizer = load_model(indexed(base)), load_tokenizer(indexed(base))
    inputs = tokenizer.apply_chat_template([user("Go")], [LIGHT], add_generation_prompt=True, return_tensors="pt")
    written = model.generate(**inputs, max_new_tokens=40)[0, inputs["input_ids"].shape[1] :]
    assert tokenizer.decode(written).startswith("<tool_call>{a1=")
    (call,) = tokenizer.parse_response(written, prefix=inputs["input_ids"][0])["tool_calls"]
    assert isinstance(call["function"]["arguments"]["on"], bool)
    with pytest.raises(RequestError, match="exactly one tool"):
        tokenizer.apply_chat_template([user("Go")], [LIGHT, TIMER])


def test_the_commands_take_an_indexed_model(hdgist, untrained, tmp_path):
    tools = write_lines(tmp_path / "tools.json", [[WEATHER, LIGHT]])
    (call,) = json.loads(hdgist("call", "--model", untrained, "--tools", tools, "Switch the light").out)["tool_calls"]
    assert call["name"] == "light"
    report = json.loads(hdgist("compress", tools, "--json", "--model", untrained).out)
    assert (report["attended_tokens"], report["stored_tokens"]) == (4, 8)
    assert ". . . . #       <value><value>" in hdgist("inspect", tools, "--model", untrained).out


def test_a_tiny_model_learns_what_only_the_value_gists_say(hdgist, write_recipe, tmp_path):
    pick = tool("t", "t", p={"description": "p", "enum": ["QQQQ", "ZZZZ"]})
    rows = [{"tools": [pick], "messages": [user("Go"), calls(("t", {"p": "QQQQ"}))]}]
    swapped = tool("t", "t", p={"description": "p", "enum": ["ZZZZ", "QQQQ"]})
    settings = {"gist_format": {"style": "indexed"}, "pack_tokens": 200, "reconstruction": 0, "save_steps": 1000}
    recipe = write_recipe(tmp_path, 800, learning_rate=0.005, **settings)
    write_lines(tmp_path / "logs.jsonl", rows)
    assert hdgist("train", recipe, "--output", tmp_path / "run").code == 0
    both = write_lines(tmp_path / "both.jsonl", [*rows, rows[0] | {"tools": [swapped]}])

    def right(*flags):
        return json.loads(hdgist("eval", both, "--model", tmp_path / "run", *flags).out)["right"]

    assert right() == 2
    assert right("--ablate", "gists") <= 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"style": "other"}, "unknown"),
        ({"style": "indexed", "gists": "all"}, "not one of"),
        ({"gists": "none"}, "gists"),
    ],
)
def test_a_bad_format_is_refused(settings, cause):
    with pytest.raises(CheckpointError, match=cause):
        GistFormat.from_dict(settings)
