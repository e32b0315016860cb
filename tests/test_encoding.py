"""The cached path against one masked forward pass."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model

from hdgist import Checkpoint, HDGistError, encoding, load_model
from hdgist.decoding import decode, sampler
from hdgist.encoding import Encoder, Usage
from hdgist.gist_cache import GistCache
from hdgist.gist_format import CALL
from hdgist.grammars import Grammars
from hdgist.layout import Layout
from hdgist.rendering import Renderer
from hdgist.runtime.graph_cache import load_int8
from hdgist.torch_backend import TorchBackend, TorchContext
from strategies import NAMES, PARAMETERS, TEXTS, seeded
from tiny import FAMILIES, LIGHT, TIMER, TOOLS, WEATHER, calls, make_base, prompt, user

# Errors as shares of the logits' spread, which differs from one family to another.
FLOAT16_GISTS = 2e-3
INT8_WEIGHTS = {"granite": 0.06, "granitemoehybrid": 0.06, "llama": 0.2}
WRITTEN = [f'{CALL}\n{{"name": "wea', 'ther", "arguments": {"city": "Oslo", "unit": "', 'kelvin"}}\n']


def worst_gap(model, encoder, messages, tools, hide_gists=False):
    """The largest relative difference of logits over the steps of a call, and what the cached path had to do."""
    vocabulary, usage = model.vocabulary, Usage()
    ids = prompt(Renderer(vocabulary), messages, tools)
    layout = Layout(vocabulary, ids, hide_gists=hide_gists)
    run, cached = encoder.start(layout, usage)
    columns = [len(ids) - 1]
    for piece in map(vocabulary.template, WRITTEN):
        ids += piece
        layout.extend(piece)
        cached += run.feed(range(len(layout) - len(piece), len(layout)), [len(layout) - 1])
        columns.append(len(ids) - 1)
    with torch.no_grad():
        masked = model(torch.tensor([ids]), logits_to_keep=torch.tensor(columns)).logits[0].numpy()
    return (np.std(masked - np.array(cached), axis=1) / np.std(masked, axis=1)).max(), usage


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("backend", ["torch", "onnx"])
def test_cached_logits_equal_the_masked_pass_cold_warm_and_after_a_change(tmp_path, family, backend):
    checkpoint = Checkpoint.untrained(make_base(tmp_path, family))
    model = load_model(checkpoint)
    running = TorchBackend(model) if backend == "torch" else load_int8(checkpoint)
    encoder, restarted = (Encoder(running, GistCache(tmp_path / "gists")) for _ in range(2))
    history = [user("Light on"), calls(("light", {"on": True})), {"role": "tool", "content": "done"}, user("Oslo?")]
    edited = [TIMER, LIGHT | {"description": "Dim a lamp."}, WEATHER]
    for used, messages, tools, compressed in [
        (encoder, history[:1], TOOLS, 3),
        (encoder, history[:1], TOOLS, 0),
        (encoder, history, edited, 1),
        (restarted, history, edited, 0),
        (restarted, history, [], 0),
    ]:
        gap, usage = worst_gap(model, used, messages, tools)
        assert gap < (FLOAT16_GISTS if backend == "torch" else INT8_WEIGHTS[family])
        assert usage.compressed_tools == compressed


@pytest.mark.parametrize("family", FAMILIES)
def test_the_tolerance_for_int8_does_not_let_lost_gists_pass(tmp_path, family):
    checkpoint = Checkpoint.untrained(make_base(tmp_path, family))
    encoder = Encoder(load_int8(checkpoint), GistCache(None))
    gap, _ = worst_gap(load_model(checkpoint), encoder, [user("Light on")], TOOLS, hide_gists=True)
    assert gap > INT8_WEIGHTS[family]


@pytest.fixture(scope="module")
def warm_encoder(checkpoint):
    return Encoder(TorchBackend(load_model(checkpoint)), GistCache(None))


@seeded
@given(st.dictionaries(NAMES, st.tuples(TEXTS, PARAMETERS), min_size=1, max_size=3), TEXTS)
def test_cached_logits_equal_the_masked_pass_for_any_tools_and_text(warm_encoder, renderer, vocabulary, named, text):
    tools = [{"name": name, "description": about, "parameters": schema} for name, (about, schema) in named.items()]
    ids = prompt(renderer, [user(text)], tools, tool_choice="required", parallel=False)
    layout, sample, cached = Layout(vocabulary, ids), sampler(2, seed=0), {}

    def choose(logits):
        cached[len(ids) - 1] = logits
        return sample(logits)

    for token in decode(warm_encoder, Grammars(vocabulary), layout, layout.contract(), choose, Usage()):
        ids.append(token.id)
    with torch.no_grad():
        masked = warm_encoder.backend.model(torch.tensor([ids])).logits[0].numpy()
    for column, logits in cached.items():
        assert np.abs(masked[column] - logits)[np.isfinite(logits)].max() < 5e-3


def test_long_inputs_go_in_chunks_and_outgrow_the_buffer(checkpoint, model, monkeypatch):
    monkeypatch.setattr(encoding, "CHUNK", 50)
    gap, _ = worst_gap(model, Encoder(load_int8(checkpoint), GistCache(None)), [user("Oslo? " * 150)], TOOLS)
    assert gap < INT8_WEIGHTS["granitemoehybrid"]


def test_tool_order_changes_not_one_bit(checkpoint, renderer):
    layouts = (Layout(renderer.vocabulary, prompt(renderer, [user("Hi")], tools)) for tools in (TOOLS, TOOLS[::-1]))
    first, second = (Encoder(load_int8(checkpoint), GistCache(None)).start(each, Usage())[1] for each in layouts)
    assert np.array_equal(first, second)


def test_history_is_reused_when_the_tools_change(model, renderer, vocabulary):
    encoder, usage = Encoder(TorchBackend(model), GistCache(None)), Usage()
    system = {"role": "system", "content": "Be brief. " * 50}
    for messages, tools in ([user("?")], [LIGHT]), ([system, user("Hi")], [WEATHER]):
        encoder.start(Layout(vocabulary, prompt(renderer, messages, tools)), Usage())
    encoder.start(Layout(vocabulary, prompt(renderer, [system, user("Hi"), user("Oslo?")], [LIGHT])), usage)
    assert usage.encoded_tokens == len(Layout(vocabulary, prompt(renderer, [user("Oslo?")], [])))


@pytest.mark.parametrize("backend", ["torch", "onnx"])
def test_conversations_that_part_anywhere_in_a_long_start_get_the_masked_logits(checkpoint, model, backend):
    encoder = Encoder(TorchBackend(model) if backend == "torch" else load_int8(checkpoint), GistCache(None))
    for repeats in (90, 90, 20, 60, 120):
        gap, _ = worst_gap(model, encoder, [user("Oslo? " * repeats), user(f"{repeats}")], TOOLS)
        assert gap < (FLOAT16_GISTS if backend == "torch" else INT8_WEIGHTS["granitemoehybrid"])


def test_the_arguments_of_a_tool_that_is_not_called_take_no_slot(model, renderer, vocabulary, monkeypatch):
    encoder, slots, run = Encoder(TorchBackend(model), GistCache(None)), [], TorchContext.run

    def counting(context, ids, positions, visible, predict):
        slots.append(visible.shape[1])
        return run(context, ids, positions, visible, predict)

    monkeypatch.setattr(TorchContext, "run", counting)
    used = []
    for light in (LIGHT, LIGHT | {"parameters": WEATHER["parameters"]}):
        worst_gap(model, encoder, [user("Oslo?")], [WEATHER, light])
        used.append(slots[-1])
    assert used[0] == used[1]


def nudge_a_weight(model):
    model.model.layers[0].mlp.up_proj.weight.data[3, 5] += 0.5


def nudge_a_word(model):
    model.model.embed_tokens.weight.data[model.vocabulary.text("Switch")[0]] += 0.5


def nudge_a_gist(model):
    model.gist_embeddings.weight.data[1] += 0.5


@pytest.mark.parametrize("change", [nudge_a_weight, nudge_a_word, nudge_a_gist])
def test_changed_weights_never_get_old_gists(model, change):
    cache = GistCache(None)
    worst_gap(model, Encoder(TorchBackend(model), cache), [user("Hi")], TOOLS)
    change(model)
    gap, usage = worst_gap(model, Encoder(TorchBackend(model), cache), [user("Hi")], TOOLS)
    assert (gap < FLOAT16_GISTS, usage.compressed_tools) == (True, 3)


def test_switching_an_adapter_off_changes_the_fingerprint(model):
    adapted = get_peft_model(model, LoraConfig(target_modules=["v_proj"], init_lora_weights=False))
    before = TorchBackend(model).fingerprint
    with adapted.disable_adapter():
        assert TorchBackend(model).fingerprint != before
    assert TorchBackend(model).fingerprint == before


def test_a_checkpoint_replaced_in_place_gets_a_new_graph_and_new_gists(tmp_path):
    cache = GistCache(None)
    for seed in (0, 1):
        checkpoint = Checkpoint.untrained(make_base(tmp_path, seed=seed))
        gap, usage = worst_gap(load_model(checkpoint), Encoder(load_int8(checkpoint), cache), [user("Hi")], TOOLS)
        assert (gap < INT8_WEIGHTS["granitemoehybrid"], usage.compressed_tools) == (True, 3)


def test_a_conversation_past_the_context_is_refused(model):
    with pytest.raises(HDGistError, match="longer than this model's context"):
        worst_gap(model, Encoder(TorchBackend(model), GistCache(None)), [user("z " * 3000)], TOOLS)
