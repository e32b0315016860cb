"""Pack several groups into one sequence, so that each tool is encoded once and distractors cost nothing."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from hdgist.gist_format import CALL, Marker
from hdgist.messages import Call, Turn
from hdgist.outline import outline
from hdgist.rendering import Renderer
from hdgist.tools import Tool

from .corpus import Group, Step, steps_of
from .recipe import Recipe
from .scrambling import rename_calls, scramble

# How often a reply sees only the tools that it calls, its own group, or the whole pack. Users have all three cases.
VIEW_SHARES = (0.35, 0.2, 0.45)
REFUSAL_SHARE = 0.5  # of the requests whose decision is rehearsed
MOST_DISTRACTORS = 4
REFUSAL_OPENING = "I"
CALL_OPENING = '\n{"name": "'


@dataclass
class Pack:
    ids: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)  # how much the loss on each token counts
    # For each live reply, the names of the tools that it sees. Tools are independent, so a hidden one is as if absent.
    views: list[list[str]] = field(default_factory=list)

    def add(self, ids: Sequence[int], weight: float = 0) -> None:
        self.ids += ids
        self.weights += [weight] * len(ids)


@dataclass
class _Batch:
    """The groups chosen for one pack, after scrambling."""

    groups: list[tuple[list[Tool], list[list[Step]]]] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    tokens: int = 0


class Packer:
    def __init__(self, renderer: Renderer, recipe: Recipe) -> None:
        self.renderer, self.recipe, self.vocabulary = renderer, recipe, renderer.vocabulary
        self.rng = random.Random(recipe.seed)

    def pack(self, groups: Iterable[Group]) -> list[Pack]:
        packs: list[Pack] = []
        unfilled: list[_Batch] = []
        for group in groups:
            if not group.tools:  # plain chat has no prefix, and so no pack to share
                packs += [self._render(_Batch([([], [steps_of(messages)])])) for messages in group.conversations]
                continue
            tools, conversations = self._scrambled(group)
            # Two tools of one name, even before scrambling, would both answer a request.
            names = {tool.name for tool in (*group.tools, *tools)}
            batch = next((batch for batch in unfilled if not batch.names & names), None)
            if batch is None:
                unfilled.append(batch := _Batch())
            batch.groups.append((tools, conversations))
            batch.names |= names
            batch.tokens += group.tokens(self.renderer)
            if batch.tokens >= self.recipe.pack_tokens:
                unfilled.remove(batch)
                packs.append(self._render(batch))
        return packs + [self._render(batch) for batch in unfilled]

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

    def _render(self, batch: _Batch) -> Pack:
        pack, everything = Pack(), [tool for tools, _ in batch.groups for tool in tools]
        pack.add(self.renderer.prefix if everything else [])
        for tool in everything:
            pack.add(self.renderer.tool(tool))
        for tools, conversations in batch.groups:
            for steps in conversations:
                self._add_conversation(pack, steps, tools, [tool.name for tool in everything])
        for tool in everything:
            if self.rng.random() < self.recipe.reconstruction:
                self._add_reconstruction(pack, tool)
        return pack

    def _add_conversation(self, pack: Pack, steps: list[Step], tools: list[Tool], everything: list[str]) -> None:
        """Each learned turn comes twice: live, where it sees tools, then as the history of later turns."""
        own = [tool.name for tool in tools]
        begun = [call.name for step in steps for call in (*step.turn.calls, step.withdrawn) if call]
        called = [name for name in own if name in begun]
        (view,) = self.rng.choices([called or own, own, everything], VIEW_SHARES)
        pack.add([self.vocabulary.ids[Marker.CONVERSATION]] if tools else [])
        learned = [index for index, step in enumerate(steps) if step.learned]
        for index, step in enumerate(steps[: max(learned, default=-1) + 1]):
            if step.learned and step.withdrawn:
                self._add_withdrawal(pack, step.withdrawn, step.turn, tools, view)
            elif step.learned:
                self._add_reply(pack, step, tools, view)
            if index == learned[0] and step.turn.calls and not (step.partial or step.turn.text):
                self._rehearse_decision(pack, step, tools, called, everything)
            if index < learned[-1] and not step.partial:
                pack.add(self.renderer.turn(step.turn))

    def _add_reply(self, pack: Pack, step: Step, tools: list[Tool], view: list[str]) -> None:
        reply = self.renderer.reply(step.turn, tools)
        text_end = reply.index(self.vocabulary.ids[CALL]) if step.turn.calls else len(reply) - 1
        self._open_reply(pack, view)
        pack.add(reply[:1], 0 if step.partial else 1)  # whether to call; a partial call is forced, not chosen
        pack.add(reply[1:text_end], self.recipe.text_weight)  # wording is free, and its loss would drown the calls'
        pack.add(reply[max(1, text_end) :], 1)
        for name in self._names(reply, step.turn.calls):
            pack.weights[name.start - len(reply) : name.stop - len(reply)] = [self.recipe.choice_weight] * len(name)

    def _add_withdrawal(self, pack: Pack, call: Call, turn: Turn, tools: list[Tool], view: list[str]) -> None:
        """The arguments have no loss: the grammar forces the lacking key, which a partial call must learn to skip."""
        begun = self.renderer.withdrawal(call, next(tool for tool in tools if tool.name == call.name))
        (name,) = self._names(begun, [call])
        self._open_reply(pack, view)
        pack.add(begun[: name.stop], 1)
        pack.add(begun[name.stop : -1])
        pack.add(begun[-1:], self.recipe.choice_weight)
        pack.add(self.renderer.reply(turn, tools), self.recipe.text_weight)

    def _rehearse_decision(
        self, pack: Pack, step: Step, tools: list[Tool], called: list[str], everything: list[str]
    ) -> None:
        """The same request among all tools, up to the name, and without its own, up to the first token."""
        if self.rng.random() >= self.recipe.decisions:
            return
        reply = self.renderer.reply(step.turn, tools)
        name = self._names(reply, step.turn.calls)[0]
        self._open_reply(pack, everything)
        pack.add(reply[:1], self.recipe.choice_weight)
        pack.add(reply[1 : name.start])
        pack.add(reply[name.start : name.stop], self.recipe.choice_weight)
        pack.add([self.vocabulary.end_of_turn])

        others = [name for name in everything if name not in called]
        if others and self.rng.random() < REFUSAL_SHARE:
            self._open_reply(pack, self.rng.sample(others, min(len(others), self.rng.randint(1, MOST_DISTRACTORS))))
            pack.add(self.vocabulary.text(REFUSAL_OPENING), self.recipe.choice_weight)
            pack.add([self.vocabulary.end_of_turn])

    def _names(self, reply: list[int], calls: Sequence[Call]) -> list[range]:
        """Where each call names its tool, with the closing quote, which tells a name from a longer one."""
        lead = 1 + len(self.vocabulary.text(CALL_OPENING))
        starts = [index + lead for index, token in enumerate(reply) if token == self.vocabulary.ids[CALL]]
        lengths = [len(self.vocabulary.text(call.name)) + 1 for call in calls]
        return [range(start, start + length) for start, length in zip(starts, lengths, strict=True)]

    def _open_reply(self, pack: Pack, view: list[str]) -> None:
        pack.add([self.vocabulary.ids[Marker.LIVE], *self.vocabulary.reply_header])
        pack.views.append(view)

    def _add_reconstruction(self, pack: Pack, tool: Tool) -> None:
        root = outline(tool)
        path = self.rng.choice([[root], *([root, argument] for argument in root.properties.values())])
        cue, documentation = self.renderer.reconstruction(path)
        pack.add(cue)
        pack.add(documentation, self.recipe.reconstruction_weight)
