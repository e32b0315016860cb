import os
import warnings

import numpy as np
import pytest

from hdgist import ToolCaller, gist_cache
from hdgist.gist_cache import GistCache
from tiny import TOOLS

ENTRY = np.arange(1000)  # 2,000 bytes as float16


def ask(model):
    return ToolCaller(model).call("Hi", TOOLS, tool_choice="required", parallel_tool_calls=False)


def test_memory_drops_the_least_recently_used():
    cache = GistCache(None, memory_bytes=4500)
    for key in "ab":
        cache.put(key, ENTRY)
    cache.get("a")
    cache.put("c", ENTRY)
    assert [cache.get(key) is not None for key in "abc"] == [True, False, True]


def test_the_disk_drops_the_least_recently_used(tmp_path):
    cache = GistCache(tmp_path, memory_bytes=0, disk_bytes=5000)
    for age, key in enumerate("ab"):
        cache.put(key, ENTRY)
        os.utime(tmp_path / f"{key}.safetensors", (age, age))
    cache.get("a")
    cache.put("c", ENTRY)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.safetensors", "c.safetensors"]


def test_an_entry_of_another_format_or_key_is_a_miss(tmp_path, monkeypatch):
    GistCache(tmp_path).put("a", ENTRY)
    (tmp_path / "b.safetensors").write_bytes((tmp_path / "a.safetensors").read_bytes())
    assert np.array_equal(GistCache(tmp_path).get("a"), ENTRY)
    assert GistCache(tmp_path).get("b") is None
    monkeypatch.setattr(gist_cache, "CACHE_FORMAT_VERSION", 2)
    assert GistCache(tmp_path).get("a") is None


def test_a_write_that_fails_leaves_no_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    with pytest.warns(UserWarning, match="No space left"):
        GistCache(tmp_path).put("a", ENTRY)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "pattern", ["gists/*", "graphs/*/weights.bin", "graphs/*/embeddings.npy", "graphs/*/model.onnx"]
)
def test_truncated_files_are_rebuilt(tiny_model, empty_cache, pattern):
    expected = ask(tiny_model)
    sizes = {file: file.stat().st_size for file in empty_cache.glob(pattern)}
    assert sizes
    for file, size in sizes.items():
        file.write_bytes(file.read_bytes()[: size // 2])
    assert ask(tiny_model) == expected
    assert {file: file.stat().st_size for file in sizes} == sizes


def test_a_cache_that_cannot_be_written_gives_one_warning_and_the_same_answer(tiny_model, tmp_path, monkeypatch):
    expected = ask(tiny_model)
    (tmp_path / "file").touch()
    monkeypatch.setenv("HDGIST_CACHE", str(tmp_path / "file"))
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        assert ask(tiny_model) == expected
    assert sum("cannot write to hdgist's cache" in str(warning.message) for warning in shown) == 1
