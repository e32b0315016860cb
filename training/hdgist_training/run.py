"""One training run, from a recipe to an adapter folder. Running it again resumes it."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch
from transformers import TrainingArguments, set_seed

from hdgist.errors import HDGistError
from hdgist.files import write_atomically
from hdgist.indexed_rendering import renderer_for
from hdgist.loading.checkpoint import Checkpoint
from hdgist.loading.json_files import read_json
from hdgist.loading.provenance import Provenance
from hdgist.rendering import Renderer

from .adapters import blend, save_adapter, trainable_model, trained_weights
from .block_attention import use_block_attention
from .corpus import Group
from .datasets import CREDITS
from .indexed_packing import IndexedPacker
from .int8_linear import use_int8_projections
from .mixture import mix
from .packing import Pack, Packer
from .precision import fastest_precision
from .recipe import Recipe
from .saved_state import STATE_FILES
from .trainer import Collator, GistTrainer, StopEarly

logger = logging.getLogger(__name__)

RUN_FORMAT_VERSION = 1
RUN_RECORD = "training.json"
HELD_OUT = "held_out.jsonl"
# Sources and models count by their content, so their files may move.
_KNOWN_BY_CONTENT = {"sources", "then", "base", "start_from", "revision"}
_FREE_TO_CHANGE = {"compile", "gradient_checkpointing", "save_steps", *_KNOWN_BY_CONTENT}


def train(
    recipe: Recipe, data: Path, output: Path, *, max_steps: int | None = None, max_minutes: float | None = None
) -> int:
    """Train until the recipe ends or a limit is met, write the adapter to `output`, and return the step reached."""
    stop_early = StopEarly(max_steps, max_minutes)
    if recipe.precision == "auto":
        recipe = recipe.model_copy(update={"precision": fastest_precision()})
    checkpoint = _starting_point(recipe)
    renderer = renderer_for(checkpoint.vocabulary)
    packs, held_out = _packs(recipe, data, renderer)
    tokens = [checkpoint.vocabulary.count_run(pack.ids) for pack in packs]
    logger.info("%s packs, %s tokens", f"{len(packs):,}", f"{sum(tokens):,}")

    arguments = _arguments(recipe, output, len(packs))
    with arguments.main_process_first():
        _claim(output, recipe, checkpoint, packs)
        _write_held_out(held_out, output / HELD_OUT)
    saved_step = _last_saved_step(output)
    is_done = saved_step >= min(max_steps or arguments.max_steps, arguments.max_steps)
    if is_done and read_json(output / RUN_RECORD)["step"] == saved_step:
        return saved_step

    set_seed(recipe.seed)
    model = trainable_model(checkpoint, recipe)
    start = [weight.detach().clone() for weight in trained_weights(model)]
    use_block_attention(model.get_base_model())
    if recipe.precision == "int8":
        use_int8_projections(model)
    if recipe.compile:  # the layers are alike, so one compilation serves them all
        for layer in model.get_base_model().model.layers:
            layer.compile(dynamic=True)
    trainer = GistTrainer(
        model=model,
        args=arguments,
        train_dataset=packs,
        data_collator=Collator(checkpoint.vocabulary, recipe.common_tokens, recipe.distant),
        callbacks=[stop_early],
        gist_learning_rate=recipe.gist_learning_rate,
    )
    saved, step = str(output / f"checkpoint-{saved_step}"), saved_step
    if is_done:  # killed between the last step and writing the adapter
        model.load_adapter(saved, "default", is_trainable=True)
    else:
        trainer.train(resume_from_checkpoint=saved if saved_step else None)
        step = trainer.state.global_step
    if trainer.is_world_process_zero():
        blend(model, start, recipe.keep_start)
        save_adapter(model, checkpoint, output)
        done = step * recipe.batch_size * recipe.gradient_accumulation * arguments.world_size
        _provenance(checkpoint, recipe, sum(tokens[:done])).save(output)
        _write_record(output, read_json(output / RUN_RECORD) | {"step": step, "steps": arguments.max_steps})
    return step


def _starting_point(recipe: Recipe) -> Checkpoint:
    if recipe.base:
        return Checkpoint.untrained(recipe.base, recipe.revision, **recipe.gist_format)
    return Checkpoint.open(recipe.start_from, recipe.revision)


def _packs(recipe: Recipe, data: Path, renderer: Renderer) -> tuple[list[Pack], list[Group]]:
    """What to train on, in order, and the groups that are held out."""
    packs: list[Pack] = []
    held_out: list[Group] = []
    for number, stage in enumerate(recipe.stages):
        if len(packs) < stage.after:
            raise HDGistError(f"a stage comes after {stage.after:,} packs, but those before it make {len(packs):,}")
        staged = recipe.model_copy(update={"sources": stage.sources, "seed": recipe.seed + number})
        groups, unseen = mix(staged, data, renderer)
        packer = IndexedPacker if renderer.vocabulary.format.is_indexed else Packer
        made = (pack for pack in packer(renderer, staged).pack(groups) if any(pack.weights))
        packs = list(_within(recipe.tokens, chain(packs[: stage.after], made), renderer))
        held_out += [group for group in unseen if group not in held_out]
    if not packs:
        raise HDGistError("the recipe leaves nothing to train on; lower held_out or raise max_group_tokens")
    if recipe.skip >= len(packs):
        raise HDGistError(f"skip leaves nothing to train on: the sources make {len(packs):,} packs")
    return packs[recipe.skip :], held_out


def _within(budget: int | None, packs: Iterable[Pack], renderer: Renderer) -> Iterator[Pack]:
    spent = 0
    for pack in packs:
        yield pack
        spent += renderer.vocabulary.count_run(pack.ids)
        if budget and spent >= budget:
            return


def _provenance(start: Checkpoint, recipe: Recipe, tokens: int) -> Provenance:
    earlier = Provenance.of(start)
    credits = [CREDITS[source.dataset or "logs"] for source in recipe.all_sources]
    data = list(dict.fromkeys([*earlier.data, *credits]))
    return replace(earlier, data=data, training_tokens=earlier.training_tokens + tokens, results=[])


def _arguments(recipe: Recipe, output: Path, packs: int) -> TrainingArguments:
    arguments = TrainingArguments(
        output_dir=str(output),
        per_device_train_batch_size=recipe.batch_size,
        gradient_accumulation_steps=recipe.gradient_accumulation,
        train_sampling_strategy="sequential",
        learning_rate=recipe.learning_rate,
        lr_scheduler_type="warmup_stable_decay",
        bf16=recipe.precision == "bfloat16",
        use_cpu=not torch.cuda.is_available(),
        **({"gradient_checkpointing": True} if recipe.gradient_checkpointing else {}),
        save_steps=recipe.save_steps,
        save_total_limit=2,
        logging_steps=10,
        disable_tqdm=False,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        ddp_find_unused_parameters=False,
        report_to="none",
        seed=recipe.seed,
    )
    steps = max(1, packs // (recipe.batch_size * recipe.gradient_accumulation * arguments.world_size))
    steps = min(steps, recipe.steps or steps)
    decay_steps = int(steps * recipe.decay)
    arguments.max_steps, arguments.warmup_steps = steps, min(recipe.warmup_steps, (steps - decay_steps) // 2)
    arguments.lr_scheduler_kwargs = {"num_decay_steps": decay_steps, "decay_type": "linear"}
    return arguments


def _claim(output: Path, recipe: Recipe, checkpoint: Checkpoint, packs: list[Pack]) -> None:
    """Record what this run is, or make sure that the folder holds the same run."""
    settings = recipe.model_dump(mode="json", exclude=_FREE_TO_CHANGE) | {"weights": checkpoint.fingerprint}
    digest = hashlib.sha256(json.dumps([vars(pack) for pack in packs]).encode()).hexdigest()
    if not (output / RUN_RECORD).exists():
        if output.exists() and (not output.is_dir() or any(output.iterdir())):
            raise HDGistError(f"{output} already holds something else; choose another --output")
        output.mkdir(parents=True, exist_ok=True)
        record = {"format_version": RUN_FORMAT_VERSION, "settings": settings, "data": digest}
        return _write_record(output, record | {"step": 0})
    record = read_json(output / RUN_RECORD)
    if record["format_version"] > RUN_FORMAT_VERSION:
        raise HDGistError(f"{output} holds a run of a newer hdgist (format {record['format_version']}); upgrade")
    changed = [name for name, value in record["settings"].items() if settings.get(name) != value]
    if changed or record["data"] != digest:
        raise HDGistError(f"{output} holds a run with other {', '.join(changed) or 'data'}; choose another --output")


def _write_record(output: Path, record: dict[str, object]) -> None:
    write_atomically(output / RUN_RECORD, (json.dumps(record, indent=2) + "\n").encode())


def _write_held_out(groups: list[Group], path: Path) -> None:
    rows = [
        {"messages": messages, "tools": [tool.as_openai() for tool in group.tools]}
        for group in groups
        for messages in group.conversations
    ]
    if rows:
        write_atomically(path, "".join(json.dumps(row) + "\n" for row in rows).encode())


def _last_saved_step(output: Path) -> int:
    """The Trainer writes its state last, so a save that was cut short has none that parses."""
    steps = [0]
    for state in output.glob("checkpoint-*/trainer_state.json"):
        if all(state.with_name(name).is_file() for name in STATE_FILES):
            with suppress(HDGistError):
                steps.append(read_json(state)["global_step"])
    return max(steps)
