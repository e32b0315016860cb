"""The paper's training examples: documentation in a new order, a conversation, its calls, and sometimes a copy."""

import random
from collections.abc import Iterable, Iterator
from typing import Any

from hdgist.gist_format import Marker
from hdgist.indexed_rendering import only_tool
from hdgist.outline import outline
from hdgist.rendering import Renderer
from hdgist.tools import Tool

from .corpus import Conversation, Group, steps_of
from .packing import Pack
from .recipe import Recipe


class IndexedPacker:
    """The examples of a pack do not see one another, since a conversation sees only the tool just before it."""

    def __init__(self, renderer: Renderer, recipe: Recipe) -> None:
        self.renderer, self.recipe, self.vocabulary = renderer, recipe, renderer.vocabulary
        # Apart, so that every ratio of reconstruction trains on the same orders.
        self._orders, self._copies = random.Random(recipe.seed), random.Random(f"copies {recipe.seed}")

    def pack(self, groups: Iterable[Group]) -> Iterator[Pack]:
        pack = Pack()
        for group in groups:
            for conversation in group.conversations:
                pack.add([] if pack.ids else self.renderer.prefix)
                self._add_example(pack, shuffled(only_tool(group.tools), self._orders), conversation)
                if self.vocabulary.count_run(pack.ids) >= self.recipe.pack_tokens:
                    yield pack
                    pack = Pack()
        if pack.ids:
            yield pack

    def _add_example(self, pack: Pack, tool: Tool, conversation: Conversation) -> None:
        steps = steps_of(conversation)
        last = max((index for index, step in enumerate(steps) if step.learned), default=-1)
        pack.add([*self.renderer.tool(tool), self.vocabulary.ids[Marker.CONVERSATION]])
        for index, step in enumerate(steps[: last + 1]):
            if step.learned:
                opening, *call, end = self.renderer.reply(step.turn, [tool])
                pack.add([self.vocabulary.ids[Marker.LIVE], *self.vocabulary.reply_header, opening])
                pack.add(call, 1)
                pack.add([end])
            if index < last and not step.partial:
                pack.add(self.renderer.turn(step.turn))
        if self._copies.random() < self.recipe.reconstruction:
            cue, documentation = self.renderer.reconstruction([outline(tool)])
            pack.add(cue)
            pack.add(documentation, self.recipe.reconstruction_weight)


def shuffled(tool: Tool, rng: random.Random) -> Tool:
    """Its arguments and their values in a new order. None is required, since those would always come first."""

    def with_shuffled_values(schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        return schema | {key: rng.sample(schema[key], len(schema[key])) for key in ("enum", "oneOf") if key in schema}

    properties = tool.parameters.get("properties", {})
    reordered = {name: with_shuffled_values(properties[name]) for name in rng.sample(list(properties), len(properties))}
    return Tool(tool.name, tool.description, tool.parameters | {"properties": reordered, "required": []})
