"""Claims on Belgian motor third-party liability policies. Data: beMTPL97, from the R package CASdatasets."""

from dataclasses import replace

import pandas as pd

from mt_bench.constraints import Valley
from mt_bench.datasets.sources import CASDATASETS, directions, field_tasks, read_rda, with_shapes
from mt_bench.datasets.task import DataFile, Roles

FILE = DataFile("beMTPL97.rda", "955a821a7a693bf18076c425e4d5a5a99889f3c89e1fbd99eca6239c11e963a6", CASDATASETS)


def read() -> list[pd.DataFrame]:
    return [read_rda(FILE).drop(columns=["id", "claim", "amount", "average", "postcode"])]


CONSTRAINTS = directions(["bm", "power"])
(_TASK,) = field_tasks(
    "motor-claims", "regression", "Motor claim counts, with exposure", (FILE,), read, "nclaims", CONSTRAINTS
)
_COUNTS = replace(_TASK, metric="deviance", objective="poisson", roles=Roles(exposure="expo"))
TASKS = [_COUNTS, with_shapes(_COUNTS, "motor-claims-shaped", Valley("ageph"))]
