"""The strength of concrete. Data: UCI, I-C. Yeh."""

import pandas as pd

from mt_bench.constraints import Concave
from mt_bench.datasets.sources import LANTZ, directions, field_tasks, with_shapes
from mt_bench.datasets.task import DataFile

FILE = DataFile("concrete.csv", "d7d8bd087f832935e902bcb2687667238cac3fe06799677a93ca2f46dce8db02", LANTZ)


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(FILE.fetch())]


CONSTRAINTS = directions(["cement", "age"], ["water"])
(_TASK,) = field_tasks("concrete", "regression", "The strength of concrete", (FILE,), read, "strength", CONSTRAINTS)
TASKS = [_TASK, with_shapes(_TASK, "concrete-shaped", Concave("age"))]
