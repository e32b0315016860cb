"""The paper's Table 5 and its token counts. Neither depends on the weights, so both use the untrained base.

python benchmarks/paper_caching.py counts
python benchmarks/paper_caching.py caching --rows 25
"""

import statistics
import time
from collections import defaultdict
from typing import Any

import typer
from torch.utils.flop_counter import FlopCounterMode

from hdgist import Checkpoint, load_model
from hdgist.encoding import Encoder, Run, Usage
from hdgist.files import cache_folder
from hdgist.gist_cache import GistCache
from hdgist.indexed_rendering import renderer_for
from hdgist.layout import NONE, Layout
from hdgist.rendering import Renderer
from hdgist.torch_backend import TorchBackend
from hdgist_training.evaluation.documentation_size import documentation_size, reference_layout
from hdgist_training.evaluation.scoring import Row, sample
from hdgist_training.evaluation.sets import read_sets
from hdgist_training.recipe import load_recipe

NO_CACHE = "no caching"
STRATEGIES = {
    NO_CACHE: "sgd-uncompressed",
    "documentation": "sgd-uncompressed",
    **{f"{count} static gists": f"sgd-static-{count}" for count in (2, 10, 40)},
    "dynamic gists": "sgd-hdgist",
}

app = typer.Typer()


def untrained(name: str) -> Checkpoint:
    recipe = load_recipe(name)
    return Checkpoint.untrained(str(recipe.base), **recipe.gist_format)


def rows_of(dataset: str, *categories: str) -> list[Row]:
    return [row for rows in read_sets(dataset, categories, cache_folder() / "data").values() for row in rows]


@app.command()
def counts() -> None:
    """Documentation tokens, over all the rows that can be scored."""
    for dataset, *category in (["sgd", "test"], ["sgd", "dev"], ["apibench"]):
        rows = rows_of(dataset, *category)
        for name in (f"{dataset}-hdgist", f"{dataset}-uncompressed"):
            print(
                name,
                *category,
                len(rows),
                documentation_size(renderer_for(untrained(name).vocabulary), rows),
                flush=True,
            )


@app.command()
def caching(rows: int = 100) -> None:
    """Mean time, FLOPs and memory to write the reference call, token by token. The strategies take turns."""
    renderers: dict[str, Renderer] = {name: renderer_for(untrained(of).vocabulary) for name, of in STRATEGIES.items()}
    model = load_model(untrained("sgd-hdgist"))
    model.set_attn_implementation("eager")  # whose products the counter sees
    backend = TorchBackend(model)
    figures: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    for row in sample(rows_of("sgd", "dev"), rows):
        for name, renderer in renderers.items():
            figures[name].append(measure(backend, name != NO_CACHE, *reference_layout(renderer, row)))
    print("| Strategy | Time (ms) | GFLOP | Cached for the tool (MB) | Keys and values at the end (MB) |")
    for name, measured in figures.items():
        print(f"| {name} |", *(f"{statistics.fmean(column):.2f} |" for column in zip(*measured, strict=True)))


def measure(backend: TorchBackend, is_cached: bool, layout: Layout, steps: list[int]) -> tuple[float, ...]:
    (tool,) = layout.tools()
    past: list[Any] = [Encoder(backend, GistCache(None)).compress(layout, tool, Usage())] if is_cached else []
    prompt = [token for token in range(steps[0] + 1) if not is_cached or token not in tool.tokens]

    def write() -> Run:
        run = Run(backend, layout, past, Usage())
        for tokens in (prompt, *([step] for step in steps[1:])):
            run.feed(tokens, tokens[-1:])
        return run

    start = time.perf_counter()
    run = write()
    seconds = time.perf_counter() - start
    with FlopCounterMode(display=False) as counter:
        write()
    cached = is_cached * (len(layout) - layout.gates.count(NONE))
    token_megabytes = run.states(steps[:1]).nbytes / 1e6
    held = cached + len(prompt) + len(steps) - 1
    return 1000 * seconds, counter.get_total_flops() / 1e9, cached * token_megabytes, held * token_megabytes


if __name__ == "__main__":
    app()
