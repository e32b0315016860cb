"""`hdgist export` and `hdgist push`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hdgist.extras import needs_extra

from .options import Model


class Precision(StrEnum):
    float32 = "float32"
    bfloat16 = "bfloat16"


Dtype = Annotated[Precision | None, Option(help="float32, the default, keeps a merge exact; bfloat16 halves the size.")]


def export(
    folder: Annotated[Path, Argument(help="Where the checkpoint goes.")],
    model: Model = None,
    dtype: Dtype = None,
    force: Annotated[bool, Option("--force", help="Replace the folder if it holds something.")] = False,
) -> None:
    """Merge an adapter into a checkpoint that transformers loads with trust_remote_code."""
    with needs_extra("torch"):
        import hdgist_hub

    print(hdgist_hub.export(folder, model, dtype=dtype, force=force))


def push(
    repo: Annotated[str, Argument(help="The Hub repository, as OWNER/NAME. It is created if need be.")],
    model: Model = None,
    private: Annotated[
        bool | None, Option("--private/--public", help="A new repository is private by default.")
    ] = None,
    revision: Annotated[str | None, Option(help="The branch to commit to. It is created if need be.")] = None,
    message: Annotated[str | None, Option("--message", "--commit-message", "-m", help="The commit message.")] = None,
    dtype: Dtype = None,
) -> None:
    """Export a model and upload it to the Hub in one commit."""
    with needs_extra("torch"):
        import hdgist_hub

    print(hdgist_hub.push(repo, model, private=private, revision=revision, message=message, dtype=dtype))
