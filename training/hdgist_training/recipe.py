"""A recipe: everything that decides a training run, as a YAML file."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from hdgist.errors import HDGistError
from hdgist.loading.json_files import read_text

from .readers import PUBLIC_READERS
from .readers.written import TOPICS

RECIPES = Path(__file__).parent / "recipes"

Share = Annotated[float, Field(ge=0, le=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Source(_Strict):
    dataset: str | None = None  # a public set
    file: Path | None = None  # or a JSON Lines file of messages and tools
    topics: list[str] | None = None  # of the written examples, only these files
    epochs: PositiveFloat = 1  # 0.5 takes a seeded half; 2 takes everything twice, scrambled anew
    max_group_tokens: PositiveInt | None = None  # leaves out longer groups, which teach little for their price

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if (self.dataset is None) == (self.file is None):
            raise ValueError("give either dataset or file")
        if self.dataset is not None and self.dataset not in PUBLIC_READERS:
            raise ValueError(f"dataset must be one of {', '.join(PUBLIC_READERS)}")
        if self.topics is not None and (self.dataset != "written" or not set(self.topics) <= set(TOPICS)):
            raise ValueError(f"topics are for the dataset written, which has {', '.join(TOPICS)}")
        return self


class Stage(_Strict):
    after: NonNegativeInt  # packs, counted from the start of the run
    sources: list[Source] = Field(min_length=1)


class Recipe(_Strict):
    base: str | None = None  # a stock model to start afresh from
    start_from: str | None = None  # or an hdgist model to continue; "default" is the shipped one
    revision: str | None = None
    gist_format: dict[str, Any] = {}
    sources: list[Source] = Field(min_length=1)
    then: list[Stage] = []  # sources that take over later
    skip: NonNegativeInt = 0  # packs that the model in start_from has already seen
    held_out: Share = 0
    seed: int = 0

    pack_tokens: PositiveInt = 1200
    scramble_arguments: Share = 0.35
    scramble_names: Share = 0.1
    decisions: Share = 1
    reconstruction: Share = 0.3
    reconstruction_weight: Share = 0.15
    text_weight: Share = 0.25
    choice_weight: PositiveFloat = 3
    common_tokens: PositiveInt | None = None  # the loss weighs only these and the batch's own; by default, all tokens

    lora_rank: PositiveInt = 16
    lora_alpha: PositiveInt = 32
    learning_rate: PositiveFloat = 2e-4
    gist_learning_rate: PositiveFloat = 2e-3
    steps: PositiveInt | None = None  # end after this many of the shuffled packs' steps; by default, after all
    warmup_steps: NonNegativeInt = 14
    decay: Share = 0.5  # the last share of the run, over which the rates fall to 0
    batch_size: PositiveInt = 1
    gradient_accumulation: PositiveInt = 1

    precision: Literal["bfloat16", "float32", "int8"] = "bfloat16"
    compile: bool = False
    gradient_checkpointing: bool = False
    save_steps: PositiveInt = 50

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.base is None) == (self.start_from is None):
            raise ValueError("give either base or start_from")
        if self.start_from and self.gist_format:
            raise ValueError("start_from keeps its model's gist_format")
        if any(earlier.after >= later.after for earlier, later in pairwise(self.stages)):
            raise ValueError("each stage of then must come after more packs than the one before")
        return self

    @property
    def stages(self) -> list[Stage]:
        return [Stage(after=0, sources=self.sources), *self.then]

    @property
    def all_sources(self) -> list[Source]:
        return [source for stage in self.stages for source in stage.sources]


def load_recipe(name_or_path: str) -> Recipe:
    """A file, or the name of a shipped recipe. Files that it names are relative to it."""
    shipped = {file.stem: file for file in RECIPES.glob("*.yaml")}
    path = Path(name_or_path)
    if not path.is_file():
        if name_or_path not in shipped:
            raise HDGistError(f"{name_or_path} is neither a file nor a shipped recipe ({', '.join(shipped)})")
        path = shipped[name_or_path]
    try:
        recipe = Recipe.model_validate(yaml.safe_load(read_text(path)))
    except yaml.YAMLError as error:
        raise HDGistError(f"{path} is not valid YAML: {error}") from None
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, item['loc'])) or 'recipe'}: {item['msg']}" for item in error.errors())
        raise HDGistError(f"{path}: {'; '.join(problems)}") from None
    for source in recipe.all_sources:
        source.file = source.file and path.parent / source.file.expanduser()
    for name in ("base", "start_from"):
        if (model := getattr(recipe, name)) not in (None, "default") and (path.parent / model).is_dir():
            setattr(recipe, name, str((path.parent / model).resolve()))
    return recipe
