"""Pack groups into sequences in which each conversation sees the tools before it, so distractors cost nothing."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from hdgist.gist_format import CALL, Marker
from hdgist.outline import outline
from hdgist.rendering import Renderer
from hdgist.tools import Tool

from .corpus import Group, Step, steps_of
from .recipe import Recipe
from .scrambling import rename_calls, scramble

# These conversations follow their own tools at once, and so see few. The others wait for the whole pack.
EARLY_SHARE = 0.5


@dataclass
class Pack:
    ids: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)  # how much the loss on each token counts

    def add(self, ids: Sequence[int], weight: float = 0) -> None:
        self.ids += ids
        self.weights += [weight] * len(ids)

    def __add__(self, other: "Pack") -> "Pack":
        return Pack(self.ids + other.ids, self.weights + other.weights)


@dataclass
class _OpenPack:
    early: Pack
    late: Pack = field(default_factory=Pack)
    names: set[str] = field(default_factory=set)


class Packer:
    def __init__(self, renderer: Renderer, recipe: Recipe) -> None:
        self.renderer, self.recipe, self.vocabulary = renderer, recipe, renderer.vocabulary
        self.rng = random.Random(recipe.seed)

    def pack(self, groups: Iterable[Group]) -> list[Pack]:
        packs: list[Pack] = []
        unfilled: list[_OpenPack] = []
        for group in groups:
            if not group.tools:  # plain chat has no prefix, and must see no tools
                packs += [self._conversation(steps_of(messages), []) for messages in group.conversations]
                continue
            # Under their real names, two tools of one name would both answer a request.
            names = {tool.name for tool in group.tools}
            tools, conversations = self._scrambled(group)
            names |= {tool.name for tool in tools}
            target = next((pack for pack in unfilled if not pack.names & names), None)
            if target is None:
                unfilled.append(target := _OpenPack(Pack()))
                target.early.add(self.renderer.prefix)
            target.names |= names
            self._fill(target, tools, conversations)
            if self.vocabulary.count_run(target.early.ids + target.late.ids) >= self.recipe.pack_tokens:
                unfilled.remove(target)
                packs.append(target.early + target.late)
        return packs + [pack.early + pack.late for pack in unfilled]

    def _scrambled(self, group: Group) -> tuple[list[Tool], list[list[Step]]]:
        renamings = {
            tool.name: scramble(
                tool,
                self.rng,
                name=self.rng.random() < self.recipe.scramble_names,
                arguments=self.rng.random() < self.recipe.scramble_arguments,
            )
            for tool in group.tools
        }
        tools = [renaming.tool for renaming in renamings.values()]
        if len({tool.name for tool in tools}) < len(tools):
            return self._scrambled(group)
        return tools, [[rename_calls(step, renamings) for step in steps_of(each)] for each in group.conversations]

    def _fill(self, pack: _OpenPack, tools: list[Tool], conversations: list[list[Step]]) -> None:
        for tool in tools:
            pack.early.add(self.renderer.tool(tool))
        for steps in conversations:
            if self.rng.random() < EARLY_SHARE:
                pack.early += self._conversation(steps, tools)
            else:
                pack.late += self._conversation(steps, tools)
        for tool in tools:
            if self.rng.random() < self.recipe.reconstruction:
                pack.late += self._reconstruction(tool)

    def _conversation(self, steps: list[Step], tools: list[Tool]) -> Pack:
        """Each learned turn comes twice: live, where it sees the tools, then as the history of later turns."""
        pack = Pack()
        if tools:
            pack.add([self.vocabulary.ids[Marker.CONVERSATION]])
        last = max((index for index, step in enumerate(steps) if step.learned), default=-1)
        for index, step in enumerate(steps[: last + 1]):
            if step.learned:
                pack += self._live(step, tools)
            if index < last and not step.partial:
                pack.add(self.renderer.turn(step.turn))
        return pack

    def _live(self, step: Step, tools: list[Tool]) -> Pack:
        reply = self.renderer.reply(step.turn, tools)
        text_end = reply.index(self.vocabulary.ids[CALL]) if step.turn.calls else len(reply) - 1
        pack = Pack()
        pack.add([self.vocabulary.ids[Marker.LIVE], *self.vocabulary.reply_header])
        pack.add(reply[:1], 0 if step.partial else 1)  # whether to call; a partial call is forced, not chosen
        pack.add(reply[1:text_end], self.recipe.text_weight)  # wording is free, and its loss would drown the calls'
        pack.add(reply[max(1, text_end) :], 1)
        return pack

    def _reconstruction(self, tool: Tool) -> Pack:
        root = outline(tool)
        path = self.rng.choice([[root], *([root, argument] for argument in root.properties.values())])
        cue, documentation = self.renderer.reconstruction(path)
        pack = Pack()
        pack.add(cue)
        pack.add(documentation, self.recipe.reconstruction_weight)
        return pack
