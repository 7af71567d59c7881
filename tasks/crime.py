"""Violent crime in communities, fair to race. Data: UCI Machine Learning Repository."""

import pandas as pd

from mt_bench.constraints import DIDI
from mt_bench.datasets.sources import DETASSIS, population_task
from mt_bench.datasets.task import DataFile

FILE = DataFile(
    "CommViolPredUnnormalizedData.csv", "a7d2e44f338d32a9d54ddc793fc51e4fb120b715085de65ba4a593340eb0bcdc", DETASSIS
)


def read() -> pd.DataFrame:
    raw = pd.read_csv(FILE.fetch(), sep=";", na_values="?").dropna(subset="violentPerPop")
    features = raw.loc[:, "pop":"murders"].drop(columns="murders").dropna(axis=1)
    return pd.concat([features, raw["violentPerPop"]], axis=1)


TASKS = [population_task("crime", "Violent crime in communities, fair to race", FILE, read, DIDI("race"), "regression")]
