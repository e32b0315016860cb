"""The uncompressed base under plain transformers: every tool's full JSON, in the base's own prompt format."""

import json
import re
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from hdgist.messages import Call
from hdgist.tools import Tool

from ..precision import has_bfloat16
from .scoring import MAX_NEW_TOKENS, Prediction

_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|$)", re.DOTALL)


class Baseline:
    def __init__(self, base: str, revision: str | None = None, dtype: str | None = None) -> None:
        """By default in bfloat16 where the hardware has it."""
        device = "cuda" if torch.cuda.is_available() else "cpu"
        dtype = dtype or ("bfloat16" if has_bfloat16() else "float32")
        self.tokenizer = AutoTokenizer.from_pretrained(base, revision=revision)
        self.model = AutoModelForCausalLM.from_pretrained(base, revision=revision, dtype=dtype).to(device)

    def predict(self, messages: list[dict[str, Any]], tools: Sequence[Tool]) -> Prediction:
        inputs = self.tokenizer.apply_chat_template(
            messages, tools=[tool.as_openai() for tool in tools], add_generation_prompt=True, return_tensors="pt"
        ).to(self.model.device)
        output = self.model.generate(**inputs, max_new_tokens=MAX_NEW_TOKENS, do_sample=False)
        return read_native_reply(
            self.tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        )


def read_native_reply(text: str) -> Prediction:
    """A call that cannot be parsed comes back without a name."""
    return Prediction([_parse(written) for written in _CALL.findall(text)], _CALL.sub("", text).strip())


def _parse(written: str) -> Call:
    try:
        call = json.loads(written)
        arguments = call["arguments"]
        return Call(call["name"], dict(json.loads(arguments) if isinstance(arguments, str) else arguments))
    except (KeyError, TypeError, ValueError):
        return Call("", {})
