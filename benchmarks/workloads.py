"""The requests that the speed benchmarks time. None comes twice, so no cache can hold a conversation."""

import json
import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from catalogues import DATA, usable_tools

from hdgist import read_tools
from hdgist.runtime.caller import shared_caller
from hdgist_training.evaluation.bfcl import BfclRow, read_bfcl

REQUESTS = 20
# Model-labelled, since BFCL has no requests for these tools.
GITHUB_REQUESTS = [
    ("List the branches of the repository flask owned by pallets", "list_branches", "pallets/flask", {}),
    ("Which tags does psf/requests have?", "list_tags", "psf/requests", {}),
    ("What is the latest release of astral-sh/ruff?", "get_latest_release", "astral-sh/ruff", {}),
    ("Fork the repository httpx of the owner encode", "fork_repository", "encode/httpx", {}),
    ("Star pydantic/pydantic for me", "star_repository", "pydantic/pydantic", {}),
    ("Create a branch named docs-fix in pallets/click", "create_branch", "pallets/click", {"branch": "docs-fix"}),
    ("Show commit 4f2a9c1 of numpy/numpy", "get_commit", "numpy/numpy", {"sha": "4f2a9c1"}),
    ("Merge pull request 412 in python/mypy", "merge_pull_request", "python/mypy", {"pullNumber": 412}),
    (
        "Get the release tagged v2.1.0 of pandas-dev/pandas",
        "get_release_by_tag",
        "pandas-dev/pandas",
        {"tag": "v2.1.0"},
    ),
]


def simple_rows(part: int) -> list[BfclRow]:
    """One of several seeded parts of simple_python. No two rows share a request or a tool's name."""
    rows = list({row.tools[0].name: row for row in read_bfcl(DATA, "simple_python")}.values())
    random.Random(0).shuffle(rows)
    return rows[part * REQUESTS : (part + 1) * REQUESTS]


def changing_tools(rows: list[BfclRow], count: int) -> Iterator[BfclRow]:
    for row in rows:
        rng = random.Random(row.id)
        tools = [*row.tools, *rng.sample([other.tools[0] for other in rows if other is not row], count - 1)]
        yield replace(row, tools=rng.sample(tools, count))


def fixed_tools(rows: list[BfclRow], count: int) -> Iterator[BfclRow]:
    """Runs of `count` requests that share their tools."""
    for start in range(0, len(rows), count):
        run = rows[start : start + count]
        yield from (replace(row, tools=[other.tools[0] for other in run]) for row in run)


def among_real_tools(rows: list[BfclRow], count: int) -> Iterator[BfclRow]:
    own = {row.tools[0].name: row.tools[0] for row in rows}
    # Servers share many names, so each is numbered.
    others = [replace(tool, name=f"{tool.name}_{number}") for number, (tool, _) in enumerate(usable_tools(DATA))]
    tools = [*own.values(), *random.Random(0).sample(others, count - len(own))]
    return (replace(row, tools=tools) for row in rows)


def at_step(rows: list[BfclRow], step: int) -> Iterator[BfclRow]:
    """Each request comes after those of other rows, with their calls and results."""
    for row in rows:
        earlier = random.Random(row.id).sample([other for other in rows if other is not row], step - 1)
        yield replace(row, messages=[*(message for other in earlier for message in _step(other)), *row.messages])


def step_before(row: BfclRow) -> list[dict[str, Any]]:
    """The conversation up to the request before the last."""
    return row.messages[:-3]


def _step(row: BfclRow) -> list[dict[str, Any]]:
    ((name, accepted),) = row.answers[0].items()
    arguments = {key: values[0] for key, values in accepted.items() if "" not in values}
    call = {"id": row.id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        *row.messages,
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": row.id, "content": '{"status": "ok", "result": 42}'},
    ]


def with_system_prompt(rows: list[BfclRow], tokens: int) -> Iterator[BfclRow]:
    """The prompt is the start of this project's manual."""
    vocabulary = shared_caller().checkpoint.vocabulary
    manual = "\n".join(page.read_text("utf-8") for page in sorted((Path(__file__).parent.parent / "docs").glob("*.md")))
    system = {"role": "system", "content": vocabulary.decode(vocabulary.text(manual)[:tokens])}
    return (replace(row, messages=[system, *row.messages]) for row in rows)


def github() -> Iterator[BfclRow]:
    tools = read_tools(DATA / "catalogues/github.json")
    for request, name, repository, rest in GITHUB_REQUESTS:
        arguments = dict(zip(("owner", "repo"), repository.split("/"), strict=True)) | rest
        answer = {name: {key: [value] for key, value in arguments.items()}}
        yield BfclRow(name, [{"role": "user", "content": request}], tools, [answer])
