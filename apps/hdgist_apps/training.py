"""`hdgist data` and `hdgist train`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from hdgist.errors import HDGistError
from hdgist.extras import needs_extra

from .options import Data, data_folder, print_json

data_app = Typer(help="Fetch the public data sets, or check a file of your own.", no_args_is_help=True)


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
) -> None:
    """Train an adapter. The same command resumes a run that was stopped or killed."""
    with needs_extra("train"):
        from hdgist_training.recipe import load_recipe

        loaded = load_recipe(recipe)  # before the slow import
        from hdgist_training import run

    output = output or Path("runs") / Path(recipe).stem
    with redirect_stdout(sys.stderr):  # the Trainer prints its progress
        step = run.train(loaded, data_folder(data), output, max_steps=max_steps, max_minutes=max_minutes)
    print_json({"adapter": str(output), "step": step})
