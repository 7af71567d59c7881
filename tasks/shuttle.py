"""Shuttle radiator states, in balanced classes. Data: UCI Machine Learning Repository."""

import pandas as pd

from mt_bench.constraints import ClassBalance
from mt_bench.datasets.sources import DETASSIS, population_task
from mt_bench.datasets.task import DataFile

FILE = DataFile("shuttle.trn", "87b24ee9fb5137e1d417659cf905d84d0e15342bbaa60770f1ae83da1a38200a", DETASSIS)


def read() -> pd.DataFrame:
    return pd.read_csv(FILE.fetch(), sep=" ", names=[*(f"sensor_{number}" for number in range(9)), "state"])


TASKS = [population_task("shuttle", "Shuttle radiator states, in balanced classes", FILE, read, ClassBalance())]
