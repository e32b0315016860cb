"""Options and output that several commands share."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hdgist.files import cache_folder

if TYPE_CHECKING:
    from hdgist.runtime.caller import ToolCaller


class BackendName(StrEnum):
    onnx = "onnx"
    torch = "torch"


class Ablation(StrEnum):
    gists = "gists"


Model = Annotated[
    str | None, Option(help="A folder or a Hub id (NAME or NAME@REVISION), merged or an adapter. [default: shipped]")
]
Backend = Annotated[BackendName, Option(help="onnx is int8 on the CPU; torch is the reference, and uses a GPU.")]
Ablate = Annotated[Ablation | None, Option(help="Hide the gist tokens, to measure what they carry.")]
Shortlist = Annotated[int | None, Option(min=0, help="How many best matches the model sees; 0 shows it all tools.")]
Data = Annotated[Path | None, Option(help="The folder of public data sets. [default: data, in the cache]")]


def open_caller(
    model: str | None,
    backend: BackendName,
    ablate: Ablation | None = None,
    shortlist: int | None = None,
    free: bool = False,
) -> "ToolCaller":
    from hdgist.runtime.caller import SHORTLIST, ToolCaller

    size = SHORTLIST if shortlist is None else shortlist
    return ToolCaller(model, backend=backend.value, shortlist=size, hide_gists=ablate is Ablation.gists, free=free)


def data_folder(data: Path | None) -> Path:
    return data or cache_folder() / "data"


def print_json(result: Any) -> None:
    """One line. Escapes stand in for characters only where the output's encoding might lack them."""
    print(json.dumps(result, ensure_ascii=sys.stdout.encoding.lower() != "utf-8"), flush=True)
