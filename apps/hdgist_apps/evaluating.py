"""`hdgist eval`."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hdgist.errors import HDGistError
from hdgist.extras import needs_extra
from hdgist.files import write_atomically

from .options import Ablate, Backend, BackendName, Data, Model, Shortlist, data_folder, open_caller, print_json

if TYPE_CHECKING:
    from hdgist.loading.checkpoint import Checkpoint
    from hdgist_training.evaluation.scoring import Predict


def evaluate(
    dataset: Annotated[str, Argument(help="bfcl, sgd, apibench, behaviours, or JSON Lines of messages and tools.")],
    category: Annotated[list[str] | None, Option(help="Repeatable. [default: simple_python, test, or all]")] = None,
    baseline: Annotated[bool, Option("--baseline", help="Score the uncompressed base in its own prompt.")] = False,
    limit: Annotated[int | None, Option(min=1, help="Score a seeded sample of this many rows.")] = None,
    output: Annotated[Path | None, Option(help="Write each row's calls here, as JSON Lines.")] = None,
    record: Annotated[bool, Option("--record", help="Keep BFCL scores with the model, for its card.")] = False,
    data: Data = None,
    model: Model = None,
    backend: Backend = BackendName.onnx,
    shortlist: Shortlist = None,
    ablate: Ablate = None,
    free: Annotated[
        bool | None,
        Option("--free/--constrained", help="Decode without the grammars. [default: only for an indexed model]"),
    ] = None,
) -> None:
    """Score a model, which decides by itself whether to call. Prints one line of JSON for each set."""
    from hdgist.loading.checkpoint import Checkpoint
    from hdgist_training.evaluation.documentation_size import documentation_size
    from hdgist_training.evaluation.scoring import sample, score, summarize, with_hdgist
    from hdgist_training.evaluation.sets import read_sets

    is_local = model is not None and Path(model).is_dir()
    if record and (dataset != "bfcl" or baseline or ablate or free or limit or shortlist is not None or not is_local):
        raise HDGistError("--record is for whole, plain BFCL scores, with a local folder as --model")
    sets = read_sets(dataset, category or (), data_folder(data))
    if not all(sets.values()):
        raise HDGistError(f"{dataset} has no rows to score")
    free = Checkpoint.open(model).vocabulary.format.is_indexed if free is None else free
    caller = open_caller(model, backend, ablate, shortlist, free)
    predict = _with_baseline(caller.checkpoint) if baseline else with_hdgist(caller)
    details = ""
    for name, whole in sets.items():
        rows = sample(whole, limit)
        outcomes = score(name, rows, predict)
        result = {"dataset": name, "path": "baseline" if baseline else backend.value} | summarize(outcomes)
        if dataset in ("sgd", "apibench") and not (baseline or ablate):
            result["documentation_tokens"] = documentation_size(caller.renderer, rows)
        print_json(result)
        if output:
            details += "".join(json.dumps(asdict(outcome)) + "\n" for outcome in outcomes)
            write_atomically(output, details.encode())
        if record:
            _record(caller.checkpoint, result)


def _with_baseline(checkpoint: "Checkpoint") -> "Predict":
    with needs_extra("torch"):
        from hdgist_training.evaluation.baseline import Baseline
    if checkpoint.is_merged:
        raise HDGistError("--baseline needs an adapter on a stock base; a merged model no longer holds its base")
    baseline = Baseline(checkpoint.source, checkpoint.revision)
    return lambda row: baseline.predict(row.messages, row.tools)


def _record(checkpoint: "Checkpoint", result: dict[str, Any]) -> None:
    from hdgist.loading.provenance import Provenance

    provenance = Provenance.of(checkpoint)
    others = [old for old in provenance.results if (old["dataset"], old["path"]) != (result["dataset"], result["path"])]
    scores = {key: value for key, value in result.items() if key != "median_seconds"}  # a time needs its hardware
    replace(provenance, results=[*others, scores]).save(checkpoint.own_folder)
