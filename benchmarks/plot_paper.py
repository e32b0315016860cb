"""Draw Table 1 of docs/paper.md, from that page's own figures: python benchmarks/plot_paper.py"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
BAR = 0.38


def table_1() -> dict[str, list[list[float]]]:
    """For each method, the numbers in each of its cells."""
    section = (DOCS / "paper.md").read_text("utf-8").partition("## Table 1")[2]
    table = next(block for block in section.split("\n\n") if block.startswith("|"))
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    return {name: [list(map(float, re.findall(r"[\d.]+", cell))) for cell in cells] for name, *cells in rows}


def plot() -> None:
    table = table_1()
    test, v5, controls, published = zip(*table.values(), strict=True)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    ours, theirs = figure.subplots(1, 2, sharex=True, sharey=True)
    for number, (name, cells) in enumerate({"SGD": test, "SGD-X v5": v5}.items()):
        places = [place + (number - 0.5) * BAR for place in range(len(table))]
        errors = [[score - low for score, low, _ in cells], [high - score for score, _, high in cells]]
        ours.barh(places, [score for score, *_ in cells], BAR, xerr=errors, ecolor="grey", label=name)
        theirs.barh(places, [cell[number] for cell in published], BAR)
    marks = [(cell[0], place) for place, cell in enumerate(controls) if cell]
    ours.plot(*zip(*marks, strict=True), "kD", markersize=4, label="Gists hidden")
    ours.set_yticks(range(len(table)), list(table))
    ours.invert_yaxis()
    ours.legend(frameon=False)
    for axes, title in ((ours, "Ours: 135M, 500,000 tokens"), (theirs, "Published: 7B, one epoch")):
        axes.set(title=title, xlabel="Joint goal accuracy (%)")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "paper.png", dpi=120)


if __name__ == "__main__":
    plot()
