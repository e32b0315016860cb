"""APIBench as the paper poses it (appendix B.1): choose one of three APIs, and one of its three model cards.

The APIs are the arguments of one tool, and the cards their values. So each API gets one gist that is always in view,
and each card one that is unmasked once its API is chosen.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hdgist.loading.json_files import read_json_lines
from hdgist.messages import Call
from hdgist.tools import Tool

from ..corpus import Group, calls_message

TOOL = "load_model"
CARDS_PER_API = 3
TRAINING_REPEATS = 5  # each with other distractors
_INSTRUCTION = re.compile(r"Instruction['\"]?\s*:\s*(.+?)[\s,]*(?:(?:#+\s*|['\"])Output|$)", re.DOTALL)


class Api(NamedTuple):
    title: str
    pool: str  # the file of its cards


APIS = {
    "huggingface": Api("HuggingFace", "huggingface_api.jsonl"),
    "tensorflow": Api("TensorHub", "tensorflowhub_api.jsonl"),
    "torchhub": Api("TorchHub", "torchhub_api.jsonl"),
}


@dataclass(frozen=True)
class Card:
    call: str
    category: str
    description: str

    @classmethod
    def parse(cls, row: dict[str, Any]) -> "Card":
        return cls(str(row["api_call"]), row["domain"], str(row["description"]))


class Example(NamedTuple):
    request: str
    tool: Tool
    answer: Call


def read_apibench(data: Path) -> Iterator[Group]:
    for api in APIS:
        for request, tool, answer in examples(data, api, "train", TRAINING_REPEATS):
            call = calls_message([(answer.name, answer.arguments)])
            yield Group([tool], [[{"role": "user", "content": request}, call]])


def examples(data: Path, api: str, split: str, repeats: int = 1) -> Iterator[Example]:
    """Nothing if the split has no file for this API. A row from which no request can be read is left out."""
    folder, rng = data / "apibench/data", random.Random(f"{api} {split}")
    pools = {name: list(map(Card.parse, read_json_lines(folder / "api" / each.pool))) for name, each in APIS.items()}
    for row in (row for file in folder.glob(f"apibench/{api}_{split}.json") for row in read_json_lines(file)):
        if instruction := _INSTRUCTION.search(row["code"]):
            request, right = f"{instruction[1].strip()} I want to use {APIS[api].title}.", Card.parse(row["api_data"])
            for _ in range(repeats):
                yield Example(request, _with_distractors(right, api, pools, rng), Call(TOOL, {api: right.call}))


def _with_distractors(right: Card, api: str, pools: dict[str, list[Card]], rng: random.Random) -> Tool:
    """Two cards of the same API but of other categories, and any three of each other API."""
    properties = {}
    for name in rng.sample(list(APIS), len(APIS)):
        given = [right] if name == api else []
        others = {card.call: card for card in pools[name] if not given or card.category != right.category}
        others.pop(right.call, None)
        cards = rng.sample(given + rng.sample(list(others.values()), CARDS_PER_API - len(given)), CARDS_PER_API)
        values = [{"const": card.call, "description": card.description} for card in cards]
        properties[name] = {"description": APIS[name].title, "oneOf": values}
    return Tool.parse({"name": TOOL, "description": "Load a model.", "parameters": {"properties": properties}})
