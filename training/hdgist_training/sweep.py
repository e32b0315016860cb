"""Train and score each recipe at each ratio of reconstruction and each seed, as for the paper's Table 4."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hdgist.runtime.caller import ToolCaller

from .evaluation.scoring import Row, score, summarize, with_hdgist
from .recipe import Recipe
from .run import train


def sweep(
    recipes: Mapping[str, Sequence[Recipe]], sets: Mapping[str, Sequence[Row]], data: Path, output: Path
) -> Iterator[dict[str, Any]]:
    """One result for each name and set, over that name's recipes, which differ in their seeds. Runs resume."""
    for name, seeded in recipes.items():
        accuracies: dict[str, list[float]] = {dataset: [] for dataset in sets}
        for recipe in seeded:
            folder = output / f"{name}-seed-{recipe.seed}"
            train(recipe, data, folder)
            predict = with_hdgist(ToolCaller(folder, backend="torch", free=True))
            for dataset, rows in sets.items():
                accuracies[dataset].append(summarize(score(dataset, rows, predict))["accuracy"])
        for dataset, figures in accuracies.items():
            deviation = round(statistics.stdev(figures), 1) if len(figures) > 1 else None
            spread = {"accuracy": round(statistics.fmean(figures), 1), "deviation": deviation, "by_seed": figures}
            yield {"run": name, "dataset": dataset, "rows": len(sets[dataset])} | spread
