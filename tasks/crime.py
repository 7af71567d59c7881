"""Violent crime in communities, fair to race. Data: UCI Machine Learning Repository."""

import pandas as pd

from mt_bench.constraints import DIDI, GeDI
from mt_bench.datasets.curves import curve_tasks
from mt_bench.datasets.sources import DETASSIS, field_tasks, population_task
from mt_bench.datasets.task import DataFile

FILE = DataFile(
    "CommViolPredUnnormalizedData.csv", "a7d2e44f338d32a9d54ddc793fc51e4fb120b715085de65ba4a593340eb0bcdc", DETASSIS
)


def read() -> pd.DataFrame:
    raw = pd.read_csv(FILE.fetch(), sep=";", na_values="?").dropna(subset="violentPerPop")
    features = raw.loc[:, "pop":"murders"].drop(columns="murders").dropna(axis=1)
    return pd.concat([features, raw["violentPerPop"]], axis=1)


(_TABLE,) = field_tasks("crime", "regression", "Violent crime", (FILE,), lambda: [read()], "violentPerPop", ())
TASKS = [
    population_task("crime", "Violent crime in communities, fair to race", FILE, read, DIDI("race"), "regression"),
    *curve_tasks(_TABLE, "crime-gedi", "GeDI by the Black share", lambda ratio: GeDI("pctBlack", 1, ratio)),
    *curve_tasks(_TABLE, "crime-gedi3", "cubic GeDI by the Black share", lambda ratio: GeDI("pctBlack", 3, ratio)),
]
