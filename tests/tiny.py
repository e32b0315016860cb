"""Real model classes at toy size, and the few tools and helpers that many tests share."""

import json
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM

from hdgist.contract import Contract
from hdgist.messages import parse_messages

ROOT = Path(__file__).parent.parent
EXAMPLE_TOOLS = ROOT / "examples/tools.json"

_GRANITE = {"embedding_multiplier": 3.0, "logits_scaling": 2.0, "residual_multiplier": 0.5, "attention_multiplier": 0.2}
FAMILIES = {
    "granite": _GRANITE | {"tie_word_embeddings": True},
    "granitemoehybrid": _GRANITE
    | {
        "tie_word_embeddings": True,
        "layer_types": ["attention"] * 2,
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
        "shared_intermediate_size": 96,
        "position_embedding_type": "rope",
    },
    "llama": {"tie_word_embeddings": False},
}


def tool(name, description="", required=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": description, "parameters": parameters}


def user(text):
    return {"role": "user", "content": text}


def calls(*named_arguments):
    written = [
        {"id": f"c{index}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for index, (name, arguments) in enumerate(named_arguments)
    ]
    return {"role": "assistant", "tool_calls": written}


WEATHER = tool(
    "weather",
    "Weather in a city.",
    ["city", "unit"],
    city={"type": "string", "description": "Name of the city", "maxLength": 6},
    unit={"type": "string", "description": "Temperature unit", "enum": ["celsius", "kelvin"]},
)
LIGHT = tool("light", "Switch a light.", ["on"], on={"type": "boolean"}, room={"enum": ["hall", "study"]})
TIMER = tool("timer", "Start a timer.", ["minutes"], minutes={"type": "integer", "minimum": 1, "maximum": 9})
TOOLS = [WEATHER, LIGHT, TIMER]


def prompt(renderer, messages, tools, open_reply=True, **options):
    return renderer.prompt(parse_messages(messages), Contract.parse(tools, **options), open_reply=open_reply)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def make_base(folder, family="granitemoehybrid", seed=0, gain=1):
    """A stock checkpoint of two random layers. Its tokenizer merges quotes and braces as the real ones do."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    call = '\n{"name": "weather", "arguments": {"_id": {"unit": "celsius"}}}\n'
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        [EXAMPLE_TOOLS.read_text(), *[call] * 20], trainers.BpeTrainer(vocab_size=420, initial_alphabet=alphabet)
    )
    if family == "llama":
        tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    else:
        tokenizer.add_special_tokens(["<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>"])
        tokenizer.add_tokens(["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "<think>"])
    config = AutoConfig.for_model(
        family,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=8192,
        initializer_range=0.12,
        **FAMILIES.get(family, {}),
    )
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(config)
    model.model.norm.weight.data *= gain
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
