"""A Trainer that resumes from safetensors and JSON alone, since a run's folder may come from someone else."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import Trainer

from hdgist.errors import CheckpointError
from hdgist.loading.checkpoint import ADAPTER_WEIGHTS

OPTIMIZER_FILE = "optimizer.safetensors"
STATE_FILES = (ADAPTER_WEIGHTS, OPTIMIZER_FILE)


class PickleFreeTrainer(Trainer):
    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        if self.args.should_save:
            state = self.optimizer.state_dict()["state"]
            tensors = {f"{index}.{name}": value for index, held in state.items() for name, value in held.items()}
            save_file(tensors, Path(output_dir) / OPTIMIZER_FILE)

    def _load_optimizer_and_scheduler(self, checkpoint: str) -> None:
        file = Path(checkpoint) / OPTIMIZER_FILE
        try:
            tensors = load_file(file)
        except SafetensorError as error:
            raise CheckpointError(f"cannot read {file}: {error}; delete its folder to resume from before it") from None
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            index, name = key.split(".")
            state[int(index)][name] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": dict(state)})
        # The rates are a function of the step alone.
        step = self.lr_scheduler.last_epoch = int(Path(checkpoint).name.removeprefix("checkpoint-"))
        for group, share in zip(self.optimizer.param_groups, self.lr_scheduler.lr_lambdas, strict=True):
            group["lr"] = group["initial_lr"] * share(step)

    def _save_rng_state(self, *_: Any) -> None:
        """Packs come in a fixed order, and there is no dropout, so no step draws a random number."""

    _load_rng_state = _save_rng_state
