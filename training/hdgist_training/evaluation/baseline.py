"""The uncompressed base under plain transformers: every tool's full JSON, in the base's own prompt format."""

import json
import re
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from hdgist.messages import Call
from hdgist.tools import Tool

_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|$)", re.DOTALL)


class Baseline:
    def __init__(self, base: str, revision: str | None = None, dtype: str = "bfloat16") -> None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self.tokenizer = AutoTokenizer.from_pretrained(base, revision=revision)
        self.model = AutoModelForCausalLM.from_pretrained(base, revision=revision, dtype=dtype).to(device)

    def calls(self, messages: list[dict[str, Any]], tools: Sequence[Tool], max_new_tokens: int = 512) -> list[Call]:
        """The calls that the base writes. One that cannot be parsed comes back without a name."""
        inputs = self.tokenizer.apply_chat_template(
            messages, tools=[tool.as_openai() for tool in tools], add_generation_prompt=True, return_tensors="pt"
        ).to(self.model.device)
        output = self.model.generate(**inputs, max_new_tokens=max_new_tokens, do_sample=False)
        text = self.tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return [_parse(written) for written in _CALL.findall(text)]


def _parse(written: str) -> Call:
    try:
        call = json.loads(written)
        arguments = call["arguments"]
        return Call(call["name"], dict(json.loads(arguments) if isinstance(arguments, str) else arguments))
    except (KeyError, TypeError, ValueError):
        return Call("", {})
