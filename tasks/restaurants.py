"""Simulated restaurant clicks, after TensorFlow Lattice's shape-constraints tutorial. A row is one view."""

import numpy as np
import pandas as pd

from mt_bench.constraints import Increasing, Ordered
from mt_bench.datasets.task import Split, Task

BASE = {"D": 3.0, "DD": 2.0, "DDD": 4.0, "DDDD": 4.5}


def click_rate(table: pd.DataFrame) -> pd.Series:
    appeal = table["avg_rating"] * np.log1p(table["num_reviews"]) / 4
    return 1 / (1 + np.exp(table["dollar_rating"].map(BASE).astype(float) - appeal))


def load() -> Split:
    rng = np.random.default_rng(0)
    parts = []
    for size, popular_only in ((1000, True), (600, False)):
        places = pd.DataFrame({"avg_rating": rng.uniform(1, 5, size)})
        places["num_reviews"] = np.round(np.exp(rng.uniform(0, np.log(200), size)))
        places["dollar_rating"] = rng.choice(list(BASE), size)
        views = rng.poisson(click_rate(places) * places["num_reviews"] / 50 if popular_only else np.full(size, 3))
        seen = places.loc[places.index.repeat(views)]
        parts.append(seen.assign(clicked=rng.binomial(1, click_rate(seen))))
    return Split.of(parts[0], parts[1], "clicked")


CONSTRAINTS = (
    Increasing("avg_rating", (1, 5)),
    Increasing("num_reviews", (1, 200), whole=True, log=True),
    Ordered("dollar_rating", [("D", "DD"), ("DDDD", "DD")]),
)
TASKS = [Task("restaurants", "classification", "Simulated clicks", load, CONSTRAINTS, metric="auc", truth=click_rate)]
