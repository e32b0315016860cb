"""`hdgist data`, `hdgist train` and `hdgist sweep`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from hdgist.errors import HDGistError
from hdgist.extras import needs_extra

from .options import Data, data_folder, print_json

data_app = Typer(help="Fetch the public data sets, or check a file of your own.", no_args_is_help=True)

Base = Annotated[str | None, Option(help="A stock model, in place of the recipe's.")]
Tokens = Annotated[int | None, Option(min=1, help="The budget of training tokens, in place of the recipe's.")]


@data_app.command()
def fetch(
    names: Annotated[list[str] | None, Argument(help="The sets to fetch. [default: all]")] = None, data: Data = None
) -> None:
    """Download the public sets from upstream, at pinned commits."""
    from hdgist_training import datasets

    print(*datasets.fetch(data_folder(data), names or ()), sep="\n")


@data_app.command()
def check(file: Annotated[Path, Argument(help="JSON Lines of messages and tools.")]) -> None:
    """List, by line, what cannot be trained on, such as calls that break their schema."""
    from hdgist_training.readers.logs import check_logs

    lines = list(check_logs(file))
    for line in lines:
        for problem in line.problems:
            print(problem)
    if not lines:
        raise HDGistError(f"{file} is empty")
    if faulty := sum(bool(line.problems) for line in lines):
        raise HDGistError(f"{faulty:,} of {len(lines):,} lines have problems")
    print(f"All {len(lines):,} lines are sound")


def train(
    recipe: Annotated[str, Argument(help="A YAML file, or the name of a shipped recipe, such as default.")],
    data: Data = None,
    output: Annotated[Path | None, Option(help="Where the adapter goes. [default: runs/RECIPE]")] = None,
    max_steps: Annotated[int | None, Option(min=1, help="Save and stop at this step.")] = None,
    max_minutes: Annotated[float | None, Option(min=0, help="Save and stop after this long.")] = None,
    base: Base = None,
    seed: Annotated[int | None, Option(help="In place of the recipe's.")] = None,
    reconstruction: Annotated[float | None, Option(help="Its ratio, from 0 to 1, in place of the recipe's.")] = None,
    tokens: Tokens = None,
    start_from: Annotated[str | None, Option(help="The hdgist model to continue, in place of the recipe's.")] = None,
) -> None:
    """Train an adapter. The same command resumes a run that was stopped or killed."""
    with needs_extra("train"):
        from hdgist_training.recipe import load_recipe

        loaded = load_recipe(
            recipe, base=base, seed=seed, reconstruction=reconstruction, tokens=tokens, start_from=start_from
        )
        from hdgist_training import run  # slow, so it comes after the recipe is checked

    output = output or Path("runs") / Path(recipe).stem
    with redirect_stdout(sys.stderr):  # the Trainer prints its progress
        step = run.train(loaded, data_folder(data), output, max_steps=max_steps, max_minutes=max_minutes)
    print_json({"adapter": str(output), "step": step})


def sweep(
    recipe: Annotated[list[str], Option(help="Repeatable, as are the next three.")] = ["sgd-hdgist", "sgd-static-10"],  # noqa: B006
    reconstruction: Annotated[list[float], Option(help="Its ratio.")] = [0, 0.1, 0.3, 0.5, 0.9, 1],  # noqa: B006
    seed: Annotated[list[int], Option(help="Scores are averaged over these.")] = [0, 1, 2],  # noqa: B006
    category: Annotated[list[str], Option(help="Of SGD.")] = ["dev", "dev-v5"],  # noqa: B006
    limit: Annotated[int, Option(min=1, help="Score a seeded sample of this many turns.")] = 300,
    base: Base = None,
    tokens: Tokens = None,
    data: Data = None,
    output: Annotated[Path, Option(help="Where the adapters go.")] = Path("runs/sweep"),
) -> None:
    """Train and score every combination: the paper's Table 4. The same command resumes."""
    with needs_extra("train"):
        from hdgist_training.evaluation.scoring import sample
        from hdgist_training.evaluation.sets import read_sets
        from hdgist_training.recipe import load_recipe

        recipes = {
            f"{Path(name).stem}-{ratio:g}": [
                load_recipe(name, base=base, seed=each, reconstruction=ratio, tokens=tokens) for each in seed
            ]
            for name in recipe
            for ratio in reconstruction
        }
        sets = {name: sample(rows, limit) for name, rows in read_sets("sgd", category, data_folder(data)).items()}
        from hdgist_training import sweep as sweeping

    results = sys.stdout
    with redirect_stdout(sys.stderr):
        for result in sweeping.sweep(recipes, sets, data_folder(data), output):
            with redirect_stdout(results):
                print_json(result)
