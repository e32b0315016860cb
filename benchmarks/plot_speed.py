"""Draw the figure of docs/performance.md: python benchmarks/plot_speed.py RESULTS.json PICTURE.png

RESULTS.json is what `pytest benchmarks --benchmark-json` writes.
"""

from pathlib import Path

import typer
from matplotlib.figure import Figure

from hdgist.loading.json_files import read_json

BAR = 0.38


def plot(results: Path, picture: Path) -> None:
    runs = [run for run in read_json(results)["benchmarks"] if run["group"] == "beside llama.cpp"]
    figure = Figure(figsize=(7, 1 + 0.7 * len(runs)), layout="constrained")
    axes = figure.subplots()
    for offset, side in ((-BAR / 2, "hdgist"), (BAR / 2, "llama.cpp")):
        seconds = [min(each["median"] for name, each in run["extra_info"].items() if side in name) for run in runs]
        bars = axes.barh([place + offset for place in range(len(runs))], seconds, BAR, label=side)
        axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_yticks(range(len(runs)), [run["param"].replace("-", " tools, ") for run in runs])
    axes.set_xlabel("Median seconds a call")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(picture, dpi=120)


if __name__ == "__main__":
    typer.run(plot)
