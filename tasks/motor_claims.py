"""Claims on Belgian motor third-party liability policies. Data: beMTPL97, from the R package CASdatasets."""

from dataclasses import replace

import pandas as pd

from mt_bench.datasets.sources import directions, field_tasks, on_github
from mt_bench.datasets.task import DataFile, Roles

_SOURCE = on_github("dutangc/CASdatasets", "dbac69aca3dc8dc872a744e20b94c60c06cbd440", "data")
FILE = DataFile("beMTPL97.rda", "955a821a7a693bf18076c425e4d5a5a99889f3c89e1fbd99eca6239c11e963a6", _SOURCE)


def read() -> list[pd.DataFrame]:
    import rdata

    table = rdata.read_rda(FILE.fetch())["beMTPL97"].rename(columns=str)
    table = table.drop(columns=["id", "claim", "amount", "average", "postcode"])
    return [table.astype({name: "str" if cells.dtype == "category" else float for name, cells in table.items()})]


CONSTRAINTS = directions(["bm", "power"])
(_TASK,) = field_tasks(
    "motor-claims", "regression", "Motor claim counts, with exposure", (FILE,), read, "nclaims", CONSTRAINTS
)
TASKS = [replace(_TASK, metric="deviance", objective="poisson", roles=Roles(exposure="expo"))]
