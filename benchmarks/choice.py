"""Choice among eight tools by gists, retrieval and both: python benchmarks/choice.py RUN/held_out.jsonl

This is where the prior's weight comes from, so its rows are held-out training rows and never BFCL's.
"""

import random
from pathlib import Path

import numpy as np
import typer

from hdgist.files import cache_folder
from hdgist.gist_cache import GistCache
from hdgist.runtime.caller import SHORTLIST, shared_caller
from hdgist.runtime.tool_index import ToolIndex
from hdgist_training.evaluation.logged import read_logged_rows

WEIGHTS = (0, 4, 8, 12, 16, 24)


def main(held_out: Path, model: str = "default", limit: int = 150) -> None:
    rows = read_logged_rows(held_out)
    pool = {tool.name: tool for row in rows for tool in row.tools}
    index, rng = ToolIndex(pool.values(), GistCache(cache_folder() / "gists")), random.Random(0)
    rows = [row for row in rows if len(row.messages) == len(row.answers) == 1 and not row.partial]
    right: dict[str, list[list[bool]]] = {"random": [], "the best matches": []}
    for row in rng.sample(rows, min(limit, len(rows))):
        matches = dict(index.rank([row.messages[0]["content"]], len(pool)))
        wanted = pool[row.answers[0].name]
        others = [tool for tool in matches if tool != wanted]
        for outcomes, rivals in zip(right.values(), (rng.sample(others, len(others)), others), strict=True):
            tools = [*rivals[: SHORTLIST - 1], wanted]  # last, so that it wins no tie
            gists = np.log(list(shared_caller(model).tool_probabilities(row.messages, tools).values()))
            retrieval = np.array([matches[tool] for tool in tools])
            rankings = [*(gists + weight * retrieval for weight in WEIGHTS), retrieval]
            outcomes.append([tools[scores.argmax()] == wanted for scores in rankings])
    print("| Other tools | Rows |", *(f"Weight {weight} |" for weight in WEIGHTS), "Retrieval alone |")
    for rivals, outcomes in right.items():
        print(f"| {rivals} | {len(outcomes)} |", *(f"{share:.1%} |" for share in np.mean(outcomes, 0)))


if __name__ == "__main__":
    typer.run(main)
