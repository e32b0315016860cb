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
# The paper's methods. Each joins a file of recipes/paper, as in `sgd-static-10`.
_METHODS: dict[str, dict[str, Any]] = {
    "hdgist": {"gist_format": {"style": "indexed"}},
    "arg-only": {"gist_format": {"style": "indexed", "gists": "arguments"}},
    "uncompressed": {"gist_format": {"style": "indexed", "gists": "none"}, "reconstruction": 0},
    **{
        f"static-{count}": {"gist_format": {"style": "indexed", "gists": "static", "static_gists": count}}
        for count in (2, 5, 10, 20, 40)
    },
}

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
    tokens: PositiveInt | None = None  # end with the pack that reaches this many; by default, after all
    held_out: Share = 0
    seed: int = 0

    pack_tokens: PositiveInt = 1200
    scramble_arguments: Share = 0.35
    scramble_names: Share = 0.1
    decisions: Share = 1
    distant: Share = 0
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
    keep_start: Share = 0  # the share of the starting weights in the adapter that is written
    batch_size: PositiveInt = 1
    gradient_accumulation: PositiveInt = 1

    precision: Literal["auto", "bfloat16", "float32", "int8"] = "bfloat16"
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


def shipped_recipes() -> dict[str, tuple[Path, dict[str, Any]]]:
    """Each name's file, and the settings that the name adds to it."""
    whole: dict[str, tuple[Path, dict[str, Any]]] = {file.stem: (file, {}) for file in sorted(RECIPES.glob("*.yaml"))}
    files = sorted(RECIPES.glob("paper/*.yaml"))
    return whole | {f"{file.stem}-{method}": (file, added) for file in files for method, added in _METHODS.items()}


def load_recipe(name_or_path: str, **options: Any) -> Recipe:
    """A file, or the name of a shipped recipe. Files that it names are relative to it.

    Each of `options` that is not None replaces the recipe's own setting.
    """
    given = {name: value for name, value in options.items() if value is not None}
    path, settings = Path(name_or_path), given
    if not path.is_file():
        if name_or_path not in (shipped := shipped_recipes()):
            raise HDGistError(f"{name_or_path} is neither a file nor a shipped recipe ({', '.join(shipped)})")
        path, added = shipped[name_or_path]
        settings = added | given
    if "base" in given:  # the recipe's revision is another model's
        settings = {"revision": None} | settings
    try:
        written = yaml.safe_load(read_text(path))
        recipe = Recipe.model_validate(written | settings if isinstance(written, dict) else written)
    except yaml.YAMLError as error:
        raise HDGistError(f"{path} is not valid YAML: {error}") from None
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, item['loc'])) or 'recipe'}: {item['msg']}" for item in error.errors())
        raise HDGistError(f"{path}: {'; '.join(problems)}") from None
    for source in recipe.all_sources:
        source.file = source.file and path.parent / source.file.expanduser()
    for name in {"base", "start_from"} - given.keys():
        if (model := getattr(recipe, name)) not in (None, "default") and (path.parent / model).is_dir():
            setattr(recipe, name, str((path.parent / model).resolve()))
    return recipe
