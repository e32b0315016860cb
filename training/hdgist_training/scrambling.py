"""Replace names with meaningless ones, so that only the gists can tell tools and arguments apart."""

import random
import string
from dataclasses import dataclass, replace

from hdgist.messages import Call
from hdgist.tools import Tool

from .corpus import Step


@dataclass(frozen=True)
class Renaming:
    tool: Tool  # after the renaming
    arguments: dict[str, str]

    def apply(self, call: Call) -> Call:
        arguments = {self.arguments.get(name, name): value for name, value in call.arguments.items()}
        return replace(call, name=self.tool.name, arguments=arguments)


def scramble(tool: Tool, rng: random.Random, *, name: bool, arguments: bool) -> Renaming:
    """Only what has a description is renamed: without one, nothing would say what it means."""
    parameters, renamed = tool.parameters, {}
    properties = parameters.get("properties", {})
    if arguments and properties.keys() >= set(parameters.get("required", [])) and "#/properties" not in str(parameters):
        described = [
            key for key, schema in properties.items() if isinstance(schema, dict) and schema.get("description")
        ]
        fresh = [fresh for fresh in _meaningless(len(described) + len(properties), rng) if fresh not in properties]
        renamed = dict(zip(described, fresh, strict=False))
        shuffled = rng.sample(list(properties), len(properties))
        parameters = parameters | {
            "properties": {renamed.get(key, key): properties[key] for key in shuffled},
            "required": [renamed.get(key, key) for key in parameters.get("required", [])],
        }
    new_name = f"{rng.choice(('tool', 'fn', 'api', 'op'))}_{rng.randrange(1000)}"
    written = {"name": new_name if name and tool.description else tool.name, "parameters": parameters}
    return Renaming(Tool.parse(tool.as_dict() | written), renamed)


def rename_calls(step: Step, renamings: dict[str, Renaming]) -> Step:
    calls = [renamings[call.name].apply(call) if call.name in renamings else call for call in step.turn.calls]
    withdrawn = step.withdrawn and renamings[step.withdrawn.name].apply(step.withdrawn)
    return replace(step, turn=replace(step.turn, calls=calls), withdrawn=withdrawn)


def _meaningless(count: int, rng: random.Random) -> list[str]:
    letters = string.ascii_lowercase
    stem = rng.choice(("a", "p", "x", "arg", "param_", "field_"))
    numbered = [f"{stem}{number}" for number in range(1, count + 1)]
    pools = [numbered, numbered, list(letters), [first + second for first in "jkqvxz" for second in letters]]
    return rng.sample(rng.choice([pool for pool in pools if len(pool) >= count]), count)
