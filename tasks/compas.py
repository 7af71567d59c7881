"""Reoffending. Data: ProPublica, as scaled and split by Liu et al. (Certified Monotonic Neural Networks)."""

import pandas as pd

from mt_bench.constraints import EqualizedOdds
from mt_bench.datasets.curves import curve_tasks
from mt_bench.datasets.sources import directions, field_tasks, on_github
from mt_bench.datasets.task import DataFile

_SOURCE = on_github("Anikethh/ResearchGym", "148a7850f7d828d361be423431929367ade8ba1f", "tasks/dev/gcm/data")
FILES = (
    DataFile("train_compas.csv", "dbf1725e3c3312e8daa21bf885e812c9f66abe975bb900a49e6220f757165120", _SOURCE),
    DataFile("test_compas.csv", "17f80dcd363a168335b09cfe29db1b095f6014815ac9fdfd7e247408cf63165c", _SOURCE),
)


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(file.fetch()) for file in FILES]


CONSTRAINTS = directions(["priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count"])
TASKS = field_tasks(
    "compas", "classification", "Reoffending", FILES, read, "ground_truth", CONSTRAINTS, has_fixed_split=True
)

(_TABLE,) = field_tasks("compas", "classification", "Reoffending", FILES, read, "ground_truth", ())
# The files name no race. By its share of 51%, race_0 marks the Black defendants.
TASKS += curve_tasks(_TABLE, "compas-odds", "equalised odds by race", lambda gap: EqualizedOdds("race_0", gap))
