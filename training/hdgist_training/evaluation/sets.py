"""The rows that a name on the command line stands for."""

from collections.abc import Sequence
from pathlib import Path

from hdgist.errors import HDGistError

from ..datasets import require
from ..readers import apibench
from . import bfcl
from .behaviours import BEHAVIOURS, read_behaviour_rows
from .logged import LoggedRow, read_logged_rows
from .probes import PROBES
from .scoring import Row
from .sgd import read_sgd_rows


def read_sets(dataset: str, categories: Sequence[str], data: Path) -> dict[str, Sequence[Row]]:
    if dataset == "bfcl":
        require(data, dataset)
        return {f"bfcl/{name}": _bfcl_rows(data, name) for name in categories or ["simple_python"]}
    if dataset == "sgd":
        require(data, dataset)
        return {f"sgd/{name}": read_sgd_rows(data, name) for name in categories or ["test"]}
    if dataset == "apibench":
        require(data, dataset)
        return {f"apibench/{name}": _apibench_rows(data, name) for name in categories or apibench.APIS}
    if dataset == "behaviours":
        return {f"behaviours/{name}": read_behaviour_rows(data, name) for name in categories or BEHAVIOURS}
    if categories or not Path(dataset).is_file():
        raise HDGistError(
            f"{dataset} is not bfcl, sgd, apibench or behaviours, which alone have categories, nor a file"
        )
    return {dataset: read_logged_rows(Path(dataset))}


def _apibench_rows(data: Path, api: str) -> list[LoggedRow]:
    if api not in apibench.APIS:
        raise HDGistError(f"APIBench has no category {api!r}; choose from {', '.join(apibench.APIS)}")
    return [
        LoggedRow(f"{api}:{number}", [{"role": "user", "content": request}], [tool], [answer], partial=True)
        for number, (request, tool, answer) in enumerate(apibench.examples(data, api, "eval"))
    ]


def _bfcl_rows(data: Path, category: str) -> list[bfcl.BfclRow]:
    if category not in (known := (*bfcl.CATEGORIES, *PROBES)):
        raise HDGistError(f"BFCL has no category {category!r} here; choose from {', '.join(known)}")
    return PROBES[category](data) if category in PROBES else bfcl.read_bfcl(data, category)
