"""How long a restaurant takes to deliver an order. Data: the R package modeldata."""

import pandas as pd

from mt_bench.constraints import Peak
from mt_bench.datasets.sources import MODELDATA, directions, field_tasks, read_rda, shaped_and_twin
from mt_bench.datasets.task import DataFile

FILE = DataFile("deliveries.rda", "08b431cdcff9e8a9a2804e29c8374e76ca87da0544064dd93ad6acf4c952c827", MODELDATA)


def read() -> list[pd.DataFrame]:
    return [read_rda(FILE)]


DIRECTIONS = directions(["distance"])
(_TASK,) = field_tasks(
    "deliveries", "regression", "Minutes to deliver a meal", (FILE,), read, "time_to_delivery", DIRECTIONS
)
TASKS = shaped_and_twin(_TASK, Peak("hour"))
