import json
import sys
from dataclasses import dataclass

import pytest

from hdgist import Checkpoint, load_model, load_tokenizer
from hdgist.rendering import Renderer
from hdgist_apps.cli import main
from hdgist_training.recipe import load_recipe
from hdgist_training.run import train
from tiny import calls, make_base, tool, user, write_lines


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """No test touches the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HDGIST_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HDGIST_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return make_base(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="session")
def checkpoint(base):
    return Checkpoint.untrained(base)


@pytest.fixture(scope="session")
def vocabulary(checkpoint):
    return checkpoint.vocabulary


@pytest.fixture(scope="session")
def renderer(vocabulary):
    return Renderer(vocabulary)


@pytest.fixture
def model(checkpoint):
    return load_model(checkpoint)


@pytest.fixture(scope="session")
def tokenizer(checkpoint):
    return load_tokenizer(checkpoint)


@pytest.fixture(scope="session")
def tiny_model(checkpoint, tokenizer, tmp_path_factory):
    """The folder of a merged model with random weights."""
    folder = tmp_path_factory.mktemp("tiny")
    load_model(checkpoint).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def hdgist(capsys, monkeypatch):
    """Run the command in this process. Any exception but an exit would be a traceback, and fails the test."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["hdgist", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Finished(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def riddles():
    """One request, and two tools of the same names and length. Only a description says which number is right."""
    return [
        {
            "tools": [tool("t", "", ["p"], p={"type": "integer", "description": letter * 8, "maximum": 9})],
            "messages": [user("Go"), calls(("t", {"p": number}))],
        }
        for number, letter in enumerate("QZ", 1)
    ]


@pytest.fixture(scope="session")
def trainable_base(tmp_path_factory):
    """LoRA leaves the last norm and the head alone, so they must allow confident logits."""
    return make_base(tmp_path_factory.mktemp("trainable"), gain=4)


@pytest.fixture(scope="session")
def write_recipe(trainable_base, riddles):
    def write(folder, epochs=6, **settings):
        write_lines(folder / "logs.jsonl", riddles)
        recipe = {
            "base": str(trainable_base),
            "sources": [{"file": "logs.jsonl", "epochs": epochs}],
            "precision": "float32",
        }
        (folder / "recipe.yaml").write_text(json.dumps(recipe | {"learning_rate": 0.01} | settings))
        return folder / "recipe.yaml"

    return write


@pytest.fixture(scope="session")
def trained(write_recipe, tmp_path_factory):
    """The folder of an adapter that has overfitted the riddles."""
    folder = tmp_path_factory.mktemp("trained")
    plain = {"scramble_arguments": 0, "scramble_names": 0, "reconstruction": 0, "decisions": 0}
    plain["gist_format"] = {"prefix": "<|tool_gap|>"}  # fewer tokens to find the gists among
    recipe = write_recipe(folder, 250, batch_size=2, learning_rate=0.005, save_steps=1000, **plain)
    train(load_recipe(str(recipe)), folder, folder / "adapter")
    return folder / "adapter"
