"""transformers' Trainer over packs, with a weighted loss, a rate of its own for the gists, and limits."""

import random
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import TrainerCallback

from hdgist.gist_format import Marker
from hdgist.layout import ROOT, Layout
from hdgist.vocabulary import Vocabulary

from .block_attention import key_blocks
from .packing import Pack
from .saved_state import PickleFreeTrainer

FARTHEST = 8000  # positions between the tools and a distant conversation


@dataclass
class Collator:
    vocabulary: Vocabulary
    common_tokens: int | None = None
    distant: float = 0  # the share of conversations that stand as if after a long system prompt

    def __call__(self, packs: list[Pack]) -> dict[str, Any]:
        def padded(rows: Any) -> Tensor:
            return pad_sequence([torch.tensor(row) for row in rows], batch_first=True)

        ids, weights = padded(pack.ids for pack in packs), padded(list(map(float, pack.weights)) for pack in packs)
        # The vocabulary is wide, so logits are made only where there is a loss. Padding points at column 0.
        targets = padded([index for index, weight in enumerate(pack.weights) if weight] for pack in packs)
        batch: dict[str, Any] = {
            "input_ids": ids,
            "attention_mask": padded([1] * len(pack.ids) for pack in packs),
            "logits_to_keep": (targets - 1).clamp(min=0),
            "target_ids": ids.gather(1, targets),
            "target_weights": weights.gather(1, targets),
        }
        if self.common_tokens:  # a byte-pair vocabulary is in order of frequency
            batch["candidates"] = torch.cat([torch.arange(self.common_tokens), ids.flatten()]).unique()
            batch["target_ids"] = torch.searchsorted(batch["candidates"], batch["target_ids"])
        layouts = [Layout(self.vocabulary, pack.ids) for pack in packs]
        if self.distant:
            batch["position_shifts"] = padded(map(self._shifts, layouts))
        return batch | {"blocks": key_blocks(list(map(self._mask, packs, layouts)))}

    def _shifts(self, layout: Layout) -> list[int]:
        rng = random.Random(str(layout.ids))  # the same in every process, and after a resume
        shifts = {
            index: int(FARTHEST * rng.random() ** 2)
            for index, thread in enumerate(layout.threads)
            if thread.kind is Marker.CONVERSATION and rng.random() < self.distant
        }
        return [shifts.get(index) or shifts.get(layout.threads[index].continues, 0) for index in layout.thread_of]

    def _mask(self, pack: Pack, layout: Layout) -> Tensor:
        """The layout's mask, less the tools that are out of each reply's view."""
        mask = layout.mask()
        if not pack.views:
            return torch.from_numpy(mask)
        tools = dict(zip(layout.scopes[ROOT].children, layout.tools(), strict=True))
        replies = [thread for thread in layout.threads if thread.kind is Marker.LIVE]
        for reply, view in zip(replies, pack.views, strict=True):
            for name in tools.keys() - view:
                mask[np.ix_(reply.tokens, tools[name].tokens)] = False
        return torch.from_numpy(mask)


class GistTrainer(PickleFreeTrainer):
    def __init__(self, *, gist_learning_rate: float, **options: Any) -> None:
        super().__init__(**options)
        self.gist_learning_rate = gist_learning_rate

    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Tensor:
        targets, weights = inputs.pop("target_ids"), inputs.pop("target_weights")
        logits = model(**inputs | {"blocks": inputs["blocks"].to(targets.device)}).logits
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="none")
        # Each pack counts equally, so that the batch may be split over any number of processes.
        return ((losses.view_as(weights) * weights).sum(1) / weights.sum(1)).mean()

    def create_optimizer(self, *_: Any, **__: Any) -> torch.optim.Optimizer:
        trained = [(name, weight) for name, weight in self.model.named_parameters() if weight.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [weight for name, weight in trained if "gist_embeddings" not in name]},
            {
                "params": [weight for name, weight in trained if "gist_embeddings" in name],
                "lr": self.gist_learning_rate,
            },
        ]
        self.optimizer = torch.optim.AdamW(groups, self.args.learning_rate, (0.9, 0.98), weight_decay=0, fused=True)
        return self.optimizer


class StopEarly(TrainerCallback):
    """Saves and stops at a step or after a time. The schedule stays the recipe's, so a resumed run is the same run."""

    def __init__(self, max_steps: int | None, max_minutes: float | None) -> None:
        self.max_steps = max_steps or float("inf")
        self.deadline = time.monotonic() + 60 * (float("inf") if max_minutes is None else max_minutes)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        stop = torch.tensor(state.global_step >= self.max_steps or time.monotonic() > self.deadline, device=args.device)
        if torch.distributed.is_initialized():  # clocks differ, and all processes must stop at one step
            torch.distributed.all_reduce(stop, torch.distributed.ReduceOp.MAX)
        if stop:
            control.should_save = control.should_training_stop = True
