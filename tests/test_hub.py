import json
import re
import shutil

import huggingface_hub
import pytest
import torch
import transformers.utils.hub
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import Trainer, TrainingArguments

import hub_stand_in
from hdgist import Checkpoint, HDGistError, HDGistForCausalLM, ToolCaller, load_model, load_tokenizer
from hdgist_hub import export, exporting, push
from processes import OURS, python
from tiny import ROOT, TOOLS, calls, make_base, user

MERGED = {"atol": 1e-3, "rtol": 0}
FLOAT16_ADAPTER = {"atol": 5e-2, "rtol": 0}
FORMAT_1 = ROOT / "tests/data/format_1"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A stand-in that this process's client, and that of any process it starts, takes for the Hub."""
    with hub_stand_in.hub() as server:
        settings = {"HF_ENDPOINT": server.url, "HF_TOKEN": hub_stand_in.TOKEN, "HF_HUB_CACHE": str(tmp_path / "hub")}
        for name, value in (settings | {"HF_HUB_DISABLE_XET": "1"}).items():
            monkeypatch.setenv(name, value)
        constants = {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": settings["HF_HUB_CACHE"],
            "HF_HUB_DISABLE_XET": True,
        }
        for client in (huggingface_hub.hf_api.api, transformers.utils.hub.hf_api()):  # each keeps its first endpoint
            monkeypatch.setattr(client, "endpoint", server.url)
        for name, value in constants.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        yield server


@pytest.fixture
def ids(tokenizer, riddles):
    return tokenizer.apply_chat_template(riddles[0]["messages"], riddles[0]["tools"], return_tensors="pt")["input_ids"]


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_logits_are_equal_from_training_to_the_hub(hub, trained, trainable_base, ids, tmp_path):
    checkpoint = Checkpoint.untrained(trainable_base)
    (last_save,) = trained.glob("checkpoint-*")
    as_trained = PeftModel.from_pretrained(load_model(checkpoint), last_save)(ids).logits
    saved = PeftModel.from_pretrained(load_model(checkpoint), trained)(ids).logits
    torch.testing.assert_close(saved, as_trained, **FLOAT16_ADAPTER)
    assert (saved - load_model(checkpoint)(ids).logits).abs().max() > 1
    push("team/tiny", export(tmp_path / "merged", trained))
    for source in (trained, tmp_path / "merged", "team/tiny"):
        torch.testing.assert_close(load_model(Checkpoint.open(source))(ids).logits, saved, **MERGED)
    torch.testing.assert_close(HDGistForCausalLM.from_pretrained(tmp_path / "merged")(ids).logits, saved, **MERGED)


def test_a_process_without_our_packages_loads_from_the_hub_and_calls(hub, hdgist, trained, riddles, ids, tmp_path):
    assert hdgist("push", "team/tiny", "--model", trained, "--revision", "v2", "-m", "Second try").code == 0
    assert [commit.get("message") for commit in hub.commits.values()] == [None, "Second try"]
    assert hub.repos["team/tiny"]["private"]
    script = f"""
import json, torch
from transformers import pipeline
chat = pipeline("text-generation", model="team/tiny", revision="v2", trust_remote_code=True)
for row in {riddles!r}:
    message = chat(row["messages"][:1], tools=row["tools"])[0]["generated_text"][-1]
    print(json.dumps(message["tool_calls"][0]["function"]))
torch.save(chat.model(torch.tensor({ids.tolist()})).logits, "logits.pt")
chat.save_pretrained("again")
pipeline("text-generation", model="again", trust_remote_code=True)
"""
    expected = [row["messages"][1]["tool_calls"][0]["function"] for row in riddles]
    logits = load_model(Checkpoint.open(trained))(ids).logits
    optional = ("llguidance", "jsonschema", "referencing", "onnxruntime", "peft")
    for without, offline, warnings in ((OURS, "0", 0), (OURS + optional, "1", 1)):
        out, err = python(script, tmp_path, without=without, HF_HUB_OFFLINE=offline)
        assert list(map(json.loads, out.splitlines())) == expected
        assert err.count("UserWarning: tool calls are unconstrained") == warnings
        torch.testing.assert_close(torch.load(tmp_path / "logits.pt"), logits, **MERGED)


def test_a_hub_id_takes_a_revision_and_works_offline_once_cached(hub, trained, riddles, monkeypatch):
    def argument():
        (call,) = ToolCaller("team/tiny@v2").call("Go", riddles[0]["tools"]).tool_calls
        return call.arguments

    push("team/tiny", trained, revision="v2", private=False)
    assert argument() == {"p": 1}
    hub.repos.clear()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert argument() == {"p": 1}
    with pytest.raises(HDGistError, match="With a network, run: hf download team/other"):
        Checkpoint.open("team/other")


def test_push_to_hub_gives_a_checkpoint_that_loads(hub, model, tokenizer, ids):
    model.push_to_hub("team/direct")
    tokenizer.push_to_hub("team/direct")
    files = hub.commits[hub.repos["team/direct"]["branches"]["main"]]["files"]
    assert {"modeling_hdgist.py", "tokenization_hdgist.py", "call_scanner.py"} <= files.keys()
    torch.testing.assert_close(load_model(Checkpoint.open("team/direct"))(ids).logits, model(ids).logits, **MERGED)


@pytest.mark.parametrize(
    ("token", "fault", "cause"),
    [
        ("", None, "hf auth login"),
        ("wrong", None, "HTTP 401"),
        (hub_stand_in.TOKEN, "refuse", "HTTP 403: Storage quota exceeded"),
        (hub_stand_in.TOKEN, "hang up", "the upload was interrupted"),
    ],
)
def test_a_failed_push_is_explained_and_loses_nothing(hub, hdgist, trained, monkeypatch, tmp_path, token, fault, cause):
    monkeypatch.setenv("HF_TOKEN", token)
    monkeypatch.setattr(huggingface_hub.constants, "HF_TOKEN_PATH", str(tmp_path / "no token"))
    hub.fault, before = fault, files_of(trained)
    failed = hdgist("push", "team/tiny", "--model", trained)
    assert (failed.code, cause in failed.err) == (2, True), failed.err
    assert not any(commit["files"] for commit in hub.commits.values())
    assert files_of(trained) == before


def test_a_private_push_never_goes_to_a_public_repository(hub, trained):
    huggingface_hub.HfApi().create_repo("team/open", private=False)
    with pytest.raises(HDGistError, match="exists and is public"):
        push("team/open", trained, private=True)


def test_a_missing_repository_or_revision_is_named(hub):
    huggingface_hub.HfApi().create_repo("team/empty")
    for source, cause in (
        ("team/absent", "neither a folder nor a Hub repository"),
        ("team/empty@v9", "no revision 'v9'"),
    ):
        with pytest.raises(HDGistError, match=cause):
            Checkpoint.open(source)


def edit_json(file, change):
    file.write_text(json.dumps(change(json.loads(file.read_text()))))


def test_an_adapter_for_another_base_is_refused(trained, tmp_path):
    adapter, other = shutil.copytree(trained, tmp_path / "adapter"), make_base(tmp_path / "other", seed=1)
    edit_json(adapter / "adapter_config.json", lambda config: config | {"base_model_name_or_path": str(other)})
    with pytest.raises(HDGistError, match="is for another base"):
        export(tmp_path / "merged", adapter)


def test_a_newer_format_is_refused_by_every_loader(trained, tiny_model, tmp_path):
    adapter, merged = shutil.copytree(trained, tmp_path / "adapter"), shutil.copytree(tiny_model, tmp_path / "merged")
    edit_json(adapter / "gist_format.json", lambda saved: saved | {"format_version": 2, "novelty": 1})
    edit_json(merged / "config.json", lambda config: config | {"gist_format": {"format_version": 2}})
    for load in (ToolCaller(adapter).load, ToolCaller(merged).load, lambda: HDGistForCausalLM.from_pretrained(merged)):
        with pytest.raises(HDGistError, match=r"format version 2.*upgrade hdgist"):
            load()


def test_export_replaces_a_folder_only_by_force_and_only_whole(hdgist, trained, tmp_path, monkeypatch):
    (folder := tmp_path / "out").mkdir()
    (folder / "notes.txt").write_text("mine")
    assert "--force" in hdgist("export", folder, "--model", trained).err
    with monkeypatch.context() as patch:
        patch.setattr(exporting, "CARD", "config.json/README.md")  # the last write fails
        assert hdgist("export", folder, "--model", trained, "--force").code == 2
    assert (files_of(folder), list(tmp_path.iterdir())) == ({"notes.txt": b"mine"}, [folder])
    assert hdgist("export", folder, "--model", trained, "--force").code == 0
    assert {"model.safetensors", "generation_config.json", "README.md"} <= files_of(folder).keys()
    assert "which is in use" in hdgist("export", trained, "--model", trained, "--force").err


def test_an_export_holds_no_training_text_and_no_local_path(trained, base, tmp_path):
    files = files_of(export(tmp_path / "out", trained))
    assert "own conversations, which are not published" in files["README.md"].decode()
    for private in ("QQQ", "logs.jsonl", str(base.parent)):
        assert [name for name, content in files.items() if private.encode() in content] == []


def test_the_default_models_card_runs_without_our_packages(tmp_path):
    card = huggingface_hub.ModelCard.load(export(tmp_path / "caller") / "README.md")
    assert (card.data.base_model, card.data.license) == ("ibm-granite/granite-4.0-350m", "apache-2.0")
    assert "Schema-Guided Dialogue" in card.text and "| bfcl/simple_python | onnx |" in card.text
    out, _ = python(re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1], tmp_path, without=OURS)
    assert "{'name': 'get_weather', 'arguments': {'city': 'Lisbon'}}" in out
    shutil.rmtree(tmp_path / "caller")


def test_the_loaded_model_is_an_ordinary_one(tiny_model, tokenizer, ids, tmp_path):
    model = HDGistForCausalLM.from_pretrained(tiny_model, dtype=torch.bfloat16, device_map="auto")
    adapted = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear"))
    before = adapted(input_ids=ids, labels=ids).loss
    arguments = TrainingArguments(tmp_path, max_steps=4, learning_rate=0.02, use_cpu=True, save_strategy="no")
    Trainer(adapted, arguments, train_dataset=[{"input_ids": ids[0], "labels": ids[0]}]).train()
    assert adapted(input_ids=ids, labels=ids).loss < before - 0.2

    inputs = tokenizer.apply_chat_template(
        [user("Hi")], TOOLS, add_generation_prompt=True, tool_choice="timer", return_tensors="pt"
    )
    assert '{"name": "timer"' in tokenizer.decode(adapted.generate(**inputs, max_new_tokens=30)[0, -30:])
    adapted.save_pretrained(tmp_path / "adapter")
    reloaded = load_model(Checkpoint.open(tmp_path / "adapter"))
    torch.testing.assert_close(
        reloaded(ids, labels=ids).loss, adapted(input_ids=ids, labels=ids).loss, atol=0.05, rtol=0
    )


@pytest.mark.parametrize("kind", ["merged", "adapter"])
def test_format_1_still_opens(kind):
    expected, checkpoint = json.loads((FORMAT_1 / "expected.json").read_text())[kind], Checkpoint.open(FORMAT_1 / kind)
    messages = [user("Oslo?"), calls(("weather", {"city": "Oslo", "unit": "kelvin"}))]
    ids = load_tokenizer(checkpoint).apply_chat_template(messages, TOOLS, return_tensors="pt")["input_ids"]
    torch.testing.assert_close(
        load_model(checkpoint)(ids).logits[0, -5, :16], torch.tensor(expected), atol=1e-3, rtol=0
    )
    assert (
        ToolCaller(FORMAT_1 / kind).call("Hi", TOOLS, tool_choice="timer", parallel_tool_calls=False).tool_calls[0].name
        == "timer"
    )


def test_push_sends_the_edited_card_and_nothing_else_from_the_folder(hub, trained, tmp_path):
    folder = export(tmp_path / "merged", trained, dtype="bfloat16")
    (folder / "logs.jsonl").write_text("private")
    (folder / "README.md").write_text((folder / "README.md").read_text() + "My own words.")
    push("team/tiny", folder)
    files = hub.commits[hub.repos["team/tiny"]["branches"]["main"]]["files"]
    assert files.keys() == files_of(folder).keys() - {"logs.jsonl"}
    assert files["model.safetensors"] == files_of(folder)["model.safetensors"]
    assert b'model_id = "team/tiny"' in files["README.md"] and files["README.md"].endswith(b"My own words.")


def test_training_state_of_format_1_resumes(hdgist, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "copy")
    resumed = hdgist("train", folder / "recipe.yaml", "--output", folder / "adapter")
    assert json.loads(resumed.out)["step"] == 2
    assert json.loads((folder / "adapter/checkpoint-2/trainer_state.json").read_text())["global_step"] == 2
