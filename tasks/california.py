"""House values by district. Data: the 1990 US census, through StatLib."""

import pandas as pd

from mt_bench.datasets.sources import PIML, directions, field_tasks
from mt_bench.datasets.task import DataFile

FILE = DataFile("CaliforniaHousing.csv", "94ef369b909f5c725340b512b7c9a05c1550a554b6592d29303990e3ba521a1f", PIML)


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(FILE.fetch())]


CONSTRAINTS = directions(["MedInc"], ["AveOccup"])
TASKS = field_tasks("california", "regression", "House values by district", (FILE,), read, "MedHouseVal", CONSTRAINTS)
