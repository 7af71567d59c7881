"""The winner of a Dota 2 match, in balanced classes. Data: UCI Machine Learning Repository."""

import pandas as pd

from mt_bench.constraints import ClassBalance
from mt_bench.datasets.sources import DETASSIS, population_task
from mt_bench.datasets.task import DataFile

FILE = DataFile("dota2Train.csv", "16823bf0ad99b4931e94809268807ef398edb7b1288b12b384aeddbee3d9ebda", DETASSIS)


def read() -> pd.DataFrame:
    raw = pd.read_csv(FILE.fetch(), header=None)
    return pd.concat([raw.iloc[:, 4:].add_prefix("hero_"), raw[0].rename("winner")], axis=1)


TASKS = [population_task("dota2", "The winner of a Dota 2 match, in balanced classes", FILE, read, ClassBalance())]
