"""Jigsaw sales from their reviews. Data: Artifact Puzzles, published with Gupta et al., NeurIPS 2018."""

from functools import partial

import numpy as np
import pandas as pd

from mt_bench.constraints import Concave, Constraint, Decreasing, Increasing
from mt_bench.datasets.sources import THESIS
from mt_bench.datasets.task import DataFile, Split, Task

FILE = DataFile("puzzles.csv", "a2134a0d21c4692cb9d60e0c98aeab57920a084dd99209725bf5b59f612d16cd", THESIS)
MONOTONE = (
    Decreasing("word_count", (0, 230)),
    Increasing("star_rating", (0, 5)),
    Increasing("num_reviews", (0, 70)),
)


def load(full: bool) -> Split:
    raw = pd.read_csv(FILE.fetch())
    reviews = raw.drop(columns=["label", "split"]).map(lambda cell: np.array(cell.strip("[]").split(";"), float))
    table = reviews.map(np.mean).assign(num_reviews=reviews["is_amazon"].map(len))
    if not full:
        table = table[[constraint.feature for constraint in MONOTONE]]
    table = table.assign(label=raw["label"])
    return Split.of(table[raw["split"] != "test"], table[raw["split"] == "test"], "label")


def variant(name: str, description: str, full: bool, constraints: tuple[Constraint, ...] = MONOTONE) -> Task:
    return Task(
        f"puzzles-{name}",
        "regression",
        description,
        partial(load, full),
        constraints,
        copies=3,
        audit_copies=35,
        random_rows=465,
        files=(FILE,),
    )


TASKS = [
    variant("partial", "Puzzle sales from the three constrained features", full=False),
    variant("full", "Puzzle sales from all eight features", full=True),
    variant(
        "diminishing",
        "puzzles-partial, with diminishing returns on the number of reviews",
        full=False,
        constraints=(*MONOTONE, Concave("num_reviews", (0, 70))),
    ),
]
