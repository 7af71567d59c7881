"""Claims on Swedish motorcycle policies. Data: Ohlsson and Johansson, 2010, from the R package CASdatasets."""

from dataclasses import replace

import pandas as pd

from mt_bench.constraints import Valley
from mt_bench.datasets.sources import CASDATASETS, directions, field_tasks, read_rda, shaped_and_twin
from mt_bench.datasets.task import DataFile, Roles

FILE = DataFile("swmotorcycle.rda", "9f3bc75279e9dd6fac607d03e7fb052197142614067b996be1052c17a1f54d2d", CASDATASETS)


def read() -> list[pd.DataFrame]:
    table = read_rda(FILE).drop(columns="ClaimAmount")  # it gives the claims away
    return [table[table["Exposure"] > 0]]


DIRECTIONS = directions(falling=["VehAge"])
(_TASK,) = field_tasks(
    "motorcycle", "regression", "Motorcycle claim counts, with exposure", (FILE,), read, "ClaimNb", DIRECTIONS
)
_COUNTS = replace(_TASK, metric="deviance", objective="poisson", roles=Roles(exposure="Exposure"))
TASKS = shaped_and_twin(_COUNTS, Valley("OwnerAge"))
