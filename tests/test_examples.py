"""The examples and the README's snippets, as printed, on the default model."""

import json
import re
import runpy
import shlex
import sys

import pytest

from processes import python
from tiny import EXAMPLE_TOOLS, ROOT

README = (ROOT / "README.md").read_text()


@pytest.fixture
def example(capsys, monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def last_message(printed):
    return printed.rpartition("Ai Message")[2]


def test_the_local_agent(example):
    assert "42" in last_message(example("local_agent.py"))


def test_the_mcp_agent(tmp_path):
    printed, _ = python(f"import runpy; runpy.run_path({str(ROOT / 'examples/mcp_agent.py')!r})", tmp_path)
    assert "C-14" in last_message(printed)


def test_the_selector(example):
    best, _, saving = example("select_tools.py", EXAMPLE_TOOLS, "Wake me in ten minutes", 2).splitlines()
    assert best.endswith("set_timer")
    sent, total, saved = map(int, re.findall(r"\d+", saving))
    assert 0 < sent == total - saved < total / 2


def test_the_readmes_first_command_prints_what_it_shows(hdgist, monkeypatch):
    monkeypatch.chdir(ROOT)
    printed = json.loads(hdgist(*shlex.split(re.search(r"hdgist (call .*)", README)[1])).out)
    shown = json.loads(re.search(r"```json\n(.*?)```", README, re.DOTALL)[1])
    for reply in (printed, shown):
        del reply["tool_calls"][0]["confidence"]
    assert printed == shown


def test_the_readmes_python_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    for snippet in re.findall(r"```python\n(.*?)```", README, re.DOTALL):
        exec(snippet, {})
    printed = capsys.readouterr().out
    assert "'minutes': 12" in printed and "42" in printed
