import json
import random
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from hdgist import Checkpoint, ToolCaller, load_model
from hdgist.gist_format import CALL, Marker
from hdgist.layout import Layout
from hdgist.loading.provenance import Provenance
from hdgist.messages import Call
from hdgist.tools import Tool, parse_tools
from hdgist_training.block_attention import use_block_attention
from hdgist_training.corpus import Group
from hdgist_training.int8_linear import Int8Linear
from hdgist_training.packing import Packer
from hdgist_training.readers.logs import sound_lines
from hdgist_training.recipe import Recipe, load_recipe
from hdgist_training.scrambling import scramble
from hdgist_training.trainer import Collator, GistTrainer
from tiny import LIGHT, TOOLS, WEATHER, calls, prompt, tool, user, write_lines

NEEDS_AVX2 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 training is for x86")
PLAIN = Recipe(base="", sources=[{"file": "-"}], scramble_arguments=0, scramble_names=0, reconstruction=0, decisions=0)
CHAT = [
    user("Oslo?"),
    calls(("weather", {"city": "Oslo", "unit": "kelvin"})),
    {"role": "tool", "content": "280"},
    {"role": "assistant", "content": "It is 280."},
]


def weights(adapter):
    return load_file(adapter / "adapter_model.safetensors")


@pytest.mark.parametrize("backend", ["onnx", "torch"])
def test_a_tiny_model_overfits_examples_that_only_the_gists_can_answer(trained, riddles, backend):
    def solved(**options):
        caller = ToolCaller(trained, backend=backend, **options)
        made = [caller.call(row["messages"][:1], row["tools"], max_new_tokens=60).tool_calls for row in riddles]
        expected = [row["messages"][1]["tool_calls"][0]["function"]["arguments"] for row in riddles]
        return sum([call.arguments for call in one] == [other] for one, other in zip(made, expected, strict=True))

    assert solved() == 2
    assert solved(hide_gists=True) <= 1


def test_a_packed_reply_gets_the_logits_that_it_gets_at_inference_with_the_tools_in_its_view(model, renderer):
    chats = [CHAT, *([user(str(number)), CHAT[1]] for number in range(5))]
    groups = [Group(parse_tools(TOOLS[:2]), chats), Group(parse_tools(TOOLS[2:]), [])]
    (pack,) = Packer(renderer, PLAIN.model_copy(update={"pack_tokens": 9999})).pack(groups)
    assert {len(view) for view in pack.views} == {1, 2, 3}
    alone = []
    for messages, view in zip([CHAT[:2], *chats], pack.views, strict=True):
        ids = prompt(renderer, messages, [tool for tool in TOOLS if tool["name"] in view], open_reply=False)
        reply = len(ids) - ids.index(renderer.vocabulary.ids[Marker.LIVE]) - len(renderer.vocabulary.reply_header) - 1
        alone.append(model(torch.tensor([ids[:-1]]), logits_to_keep=reply).logits[0])
    batch = Collator(renderer.vocabulary)([pack])
    use_block_attention(model)
    packed = model(batch["input_ids"], logits_to_keep=batch["logits_to_keep"], blocks=batch["blocks"]).logits[0]
    torch.testing.assert_close(packed, torch.cat(alone), atol=1e-4, rtol=0)


def test_a_distant_conversation_moves_with_its_replies_and_away_from_the_tools(model, renderer):
    (pack,) = Packer(renderer, PLAIN).pack([Group(parse_tools(TOOLS), [CHAT])])
    batch, layout = Collator(renderer.vocabulary, distant=1)([pack]), Layout(renderer.vocabulary, pack.ids)
    shifts, start = batch["position_shifts"], layout.tools()[-1].tokens[-1] + 1
    assert shifts[0, :start].unique().tolist() == [0]
    assert len(shifts[0, start:].unique()) == 1 and shifts[0, -1] > 0
    near, far = (model(batch["input_ids"], position_shifts=each).logits[0, -1] for each in (None, shifts))
    assert not torch.allclose(near, far, atol=1e-3)


def test_a_rehearsed_decision_calls_exactly_when_its_tool_is_in_view(renderer, vocabulary):
    recipe = PLAIN.model_copy(update={"decisions": 1})
    (pack,) = Packer(renderer, recipe).pack([Group(parse_tools(TOOLS), [CHAT[:2]] * 12)])
    layout = Layout(vocabulary, pack.ids)
    replies = [thread for thread in layout.threads if thread.kind is Marker.LIVE]
    calling = [layout.ids[reply.tokens[len(vocabulary.reply_header)]] == vocabulary.ids[CALL] for reply in replies]
    assert calling == ["weather" in view for view in pack.views]
    assert not all(calling)


def test_a_tools_name_weighs_more_in_the_reply_and_in_its_rehearsal(renderer):
    recipe = PLAIN.model_copy(update={"decisions": 1})
    (pack,) = Packer(renderer, recipe).pack([Group(parse_tools([WEATHER]), [CHAT[:2]])])
    heavy = (token for token, weight in zip(pack.ids, pack.weights, strict=True) if weight == recipe.choice_weight)
    assert renderer.vocabulary.decode(heavy) == 'weather",<tool_call>weather",'  # `",` is one token


@NEEDS_AVX2
def test_an_int8_projection_is_close_to_float32_both_ways_despite_an_outlier():
    torch.manual_seed(0)
    linear, inputs, slope = torch.nn.Linear(128, 64), torch.randn(2, 20, 128), torch.randn(2, 20, 64)
    inputs[..., 0] = 100
    inputs.requires_grad_()
    exact, rounded = (
        (outputs := layer(inputs), *torch.autograd.grad(outputs, inputs, slope))
        for layer in (linear, Int8Linear(linear))
    )
    for reference, result in zip(exact, rounded, strict=True):
        assert 0 < (result - reference).norm() < 0.02 * reference.norm()


def test_only_live_replies_carry_a_loss(renderer):
    context = {"role": "assistant", "content": "Hello", "weight": 0}
    partial = calls(("weather", {"city": "Oslo"})) | {"partial": True}
    (pack,) = Packer(renderer, PLAIN).pack([Group(parse_tools(TOOLS), [[user("Hi"), context, partial, *CHAT]])])
    assert renderer.vocabulary.decode(
        token for token, weight in zip(pack.ids, pack.weights, strict=True) if weight
    ) == (
        '\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call><|end_of_text|>'
        '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo", "unit": "kelvin"}}\n</tool_call><|end_of_text|>'
        "It is 280.<|end_of_text|>"
    )


def test_tools_of_one_name_never_share_a_pack(renderer):
    groups = [Group(parse_tools([tool]), [CHAT[-1:]]) for tool in (WEATHER, WEATHER, LIGHT)]
    packs = Packer(renderer, PLAIN).pack(groups)
    assert [len(Layout(renderer.vocabulary, pack.ids).tools()) for pack in packs] == [2, 1]


def test_scrambling_keeps_each_value_with_its_description():
    for seed in range(20):
        renaming = scramble(Tool.parse(WEATHER), random.Random(seed), name=True, arguments=True)
        call, properties = renaming.apply(Call("weather", {"city": "Oslo"})), renaming.tool.parameters["properties"]
        assert call.name == renaming.tool.name != "weather"
        assert not properties.keys() & {"city", "unit"}
        assert [properties[name]["description"] for name in call.arguments] == ["Name of the city"]


def test_block_attention_gives_the_loss_and_gradients_of_dense_attention(model, renderer):
    groups = [Group(parse_tools(TOOLS), [CHAT] * count) for count in (3, 1)]
    packs = Packer(renderer, PLAIN.model_copy(update={"reconstruction": 1})).pack(groups)
    packs = [replace(pack, views=[[tool["name"] for tool in TOOLS]] * len(pack.views)) for pack in packs]
    outcomes = []
    for with_blocks in (False, True):
        if with_blocks:
            use_block_attention(model)
        loss = GistTrainer.compute_loss(None, model, Collator(renderer.vocabulary)(packs))
        outcomes.append((loss, *torch.autograd.grad(loss, model.gist_embeddings.weight)))
    assert outcomes[0][1].abs().sum(-1).all()
    torch.testing.assert_close(*outcomes)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", pytest.param("int8", marks=NEEDS_AVX2)])
def test_a_stopped_or_killed_run_resumes_to_the_same_weights(hdgist, write_recipe, tmp_path, precision, monkeypatch):
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("a pickle was read"))
    recipe = write_recipe(tmp_path, 4, save_steps=2, precision=precision)

    def run(output, *limits):
        return json.loads(hdgist("train", recipe, "--output", tmp_path / output, *limits).out)["step"]

    assert run("straight") == 8
    assert run("resumed", "--max-minutes", 0) == 1
    assert run("resumed", "--max-steps", 5) == 5
    (tmp_path / "resumed/checkpoint-5/trainer_state.json").write_text('{"global_st')  # killed while saving
    assert run("resumed") == 8
    torch.testing.assert_close(weights(tmp_path / "resumed"), weights(tmp_path / "straight"), atol=0, rtol=0)

    record = tmp_path / "resumed/training.json"  # killed after the last step, before the adapter was written
    record.write_text(json.dumps(json.loads(record.read_text()) | {"step": 0}))
    (tmp_path / "resumed/adapter_model.safetensors").unlink()
    assert run("resumed") == 8
    torch.testing.assert_close(weights(tmp_path / "resumed"), weights(tmp_path / "straight"), atol=0, rtol=0)


def test_a_later_stage_takes_over_after_its_packs(hdgist, write_recipe, tmp_path, riddles):
    write_lines(tmp_path / "later.jsonl", riddles[:1])
    then = [{"after": 3, "sources": [{"file": "later.jsonl", "epochs": 2}]}]
    finished = hdgist("train", write_recipe(tmp_path, 4, then=then), "--output", tmp_path / "run")
    assert json.loads(finished.out)["step"] == 3 + 2


def test_a_run_that_skips_what_an_earlier_one_saw_trains_on_the_rest(hdgist, write_recipe, tmp_path):
    def tokens_after(run, **settings):
        assert hdgist("train", write_recipe(tmp_path, 4, **settings), "--output", tmp_path / run).code == 0
        return Provenance.of(Checkpoint.open(tmp_path / run)).training_tokens

    first = tokens_after("first", steps=3)
    assert first < tokens_after("rest", base=None, start_from="first", skip=3) == tokens_after("whole")


def test_another_run_or_other_files_in_the_output_are_left_alone(hdgist, write_recipe, tmp_path):
    assert hdgist("train", write_recipe(tmp_path, 1), "--output", tmp_path / "run").code == 0
    changed = hdgist("train", write_recipe(tmp_path, 1, lora_rank=4), "--output", tmp_path / "run")
    assert (changed.code, "other lora_rank" in changed.err) == (2, True)
    assert "already holds something else" in hdgist("train", tmp_path / "recipe.yaml", "--output", tmp_path).err


@pytest.mark.parametrize("kind", ["adapter", "merged"])
def test_training_continues_from_an_adapter_or_a_merged_model(
    hdgist, write_recipe, tmp_path, trained, tiny_model, kind
):
    start = trained if kind == "adapter" else tiny_model
    rates = {"learning_rate": 1e-9, "gist_learning_rate": 1e-9, "gradient_checkpointing": True}
    recipe = write_recipe(tmp_path, 1, base=None, start_from=str(start), **rates)
    assert hdgist("train", recipe, "--output", tmp_path / "run").code == 0
    before, after = (load_model(Checkpoint.open(folder)).state_dict() for folder in (start, tmp_path / "run"))
    torch.testing.assert_close(after, before, atol=1e-3, rtol=0)


def test_keep_start_writes_a_mean_of_the_first_and_the_last_weights(hdgist, write_recipe, tmp_path, trained):
    for name, share in {"whole": 0, "blended": 0.25}.items():
        recipe = write_recipe(tmp_path, 2, base=None, start_from="default", keep_start=share)
        assert hdgist("train", recipe, "--start-from", trained, "--output", tmp_path / name).code == 0
    start, whole, blended = map(weights, (trained, tmp_path / "whole", tmp_path / "blended"))
    assert not all(torch.allclose(whole[name], start[name], atol=0.01) for name in start)
    expected = {name: 0.25 * start[name] + 0.75 * whole[name] for name in start}
    torch.testing.assert_close(blended, expected, atol=1e-3, rtol=2e-3)


def test_a_bad_line_stops_training_and_data_check_lists_them_all(hdgist, write_recipe, tmp_path, riddles):
    recipe = write_recipe(tmp_path)
    wrong = {"tools": TOOLS, "messages": [user("Hi"), calls(("timer", {"minutes": "ten"}))]}
    logs = write_lines(tmp_path / "logs.jsonl", [riddles[0], wrong, {"messages": [user("Hi")]}])
    checked = hdgist("data", "check", logs)
    assert checked.code == 2
    assert checked.out.splitlines() == [
        f"{logs}, line 2: timer.minutes: 'ten' is not of type 'integer'",
        f"{logs}, line 3: there is no assistant message to learn from",
    ]
    assert "line 2: timer.minutes" in hdgist("train", recipe, "--output", tmp_path / "run").err


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"learning_rat": 1}, "learning_rat"),
        ({"start_from": "default"}, "either base or start_from"),
        ({"gist_format": {"span": 1}}, "unknown gist format settings: span"),
        ({"sources": [{"dataset": "sgd"}]}, "hdgist data fetch"),
        ({"sources": [{"dataset": "written", "topics": ["poems"]}]}, "which has agents"),
        ({"then": [{"after": 99, "sources": [{"file": "logs.jsonl"}]}]}, "those before it make 12"),
        ({"skip": 12}, "the sources make 12 packs"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(hdgist, write_recipe, tmp_path, settings, cause):
    refused = hdgist("train", write_recipe(tmp_path, **settings), "--output", tmp_path / "run")
    assert (refused.code, cause in refused.err) == (2, True)


def test_the_default_recipe_names_the_shipped_adapters_base():
    recipe, shipped = load_recipe("default"), Checkpoint.open()
    assert (recipe.base, recipe.revision) == (shipped.source, shipped.revision)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_logs_as_windows_saves_them_read_as_clean_ones(tmp_path, riddles, encoding):
    clean, saved = write_lines(tmp_path / "clean.jsonl", riddles), tmp_path / "saved.jsonl"
    saved.write_text(clean.read_text() + "\n\n", encoding, newline="\r\n")
    assert sound_lines(saved) == sound_lines(clean)


def test_nulls_that_a_table_export_padded_into_calls_are_absent_arguments(tmp_path):
    note = tool(
        "note", "", ["due"], due={"type": ["string", "null"]}, tag={"enum": ["a", None]}, to=LIGHT["parameters"]
    )
    padded = {"due": None, "tag": None, "city": None, "to": {"on": True, "room": None}}
    rows = [{"tools": [note], "messages": [user("Hi") | {"tool_calls": None}, calls(("note", padded))]}]
    (line,) = sound_lines(write_lines(tmp_path / "logs.jsonl", rows))
    assert line.messages[1] == calls(("note", {"due": None, "tag": None, "to": {"on": True}}))


def test_the_loss_over_common_tokens_is_the_loss_with_the_others_ruled_out(model, renderer):
    packs = Packer(renderer, PLAIN).pack([Group(parse_tools(TOOLS), [CHAT])])
    narrow, whole = (Collator(renderer.vocabulary, common)(packs) for common in (100, None))
    ruled_out = torch.full([model.lm_head.out_features], -torch.inf).index_fill(0, narrow["candidates"], 0)
    assert ruled_out.isinf().any()
    loss = GistTrainer.compute_loss(None, model, narrow)
    model.lm_head.register_forward_hook(lambda _, __, logits: logits + ruled_out)
    torch.testing.assert_close(loss, GistTrainer.compute_loss(None, model, whole))
