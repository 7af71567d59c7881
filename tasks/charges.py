"""Medical charges to an insurer. Data: a teaching table from B. Lantz, Machine Learning with R."""

import pandas as pd

from mt_bench.constraints import Convex, Edgeworth
from mt_bench.datasets.sources import LANTZ, directions, field_tasks, shaped_and_twin
from mt_bench.datasets.task import DataFile

FILE = DataFile("insurance.csv", "505c1cbc2e63d0363bac59501563df2530aadf4cdb9cfee226f4ef32f5468281", LANTZ)


def read() -> list[pd.DataFrame]:
    table = pd.read_csv(FILE.fetch())
    table["smoker"] = (table["smoker"] == "yes").astype(int)  # Edgeworth needs ordered values
    return [table]


DIRECTIONS = directions(["age", "bmi", "smoker"])
(_TASK,) = field_tasks("charges", "regression", "Medical charges", (FILE,), read, "charges", DIRECTIONS)
TASKS = shaped_and_twin(_TASK, Convex("age"), Edgeworth("bmi", "smoker"))
