"""Two interleaved half circles: a density that no single Gaussian fits."""

import pandas as pd
from sklearn.datasets import make_moons

from mt_bench.datasets.task import Split, Task

NOISE = 0.1


def load() -> Split:
    table = pd.DataFrame(make_moons(7000, noise=NOISE, random_state=0)[0], columns=["x1", "x2"])
    return Split.of(table[:5000], table[5000:], None)


TASKS = [Task("moons", "density", "The density of two generated half moons", load)]
