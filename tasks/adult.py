"""Income above 50,000 dollars. Data: UCI Machine Learning Repository."""

import pandas as pd

from mt_bench.constraints import DIDI, EqualizedOdds, EqualOpportunity, GeDI
from mt_bench.datasets.curves import curve_tasks
from mt_bench.datasets.sources import DETASSIS, field_tasks, population_task
from mt_bench.datasets.task import DataFile

FILE = DataFile("adult.csv", "d84b72ce98c4502df6f7526a3f45c9c45fa69ae7af989e78d9125b9fd173cd1c", DETASSIS)


def read() -> pd.DataFrame:
    table = pd.read_csv(FILE.fetch(), sep=";", na_values="?", skipinitialspace=True)
    return table.dropna().drop(columns=["education", "native-country"])


(_TABLE,) = field_tasks("adult", "classification", "High incomes", (FILE,), lambda: [read()], "income", ())
TASKS = [
    population_task("adult", "Income above 50,000 dollars, fair to race", FILE, read, DIDI("race")),
    *curve_tasks(_TABLE, "adult-didi", "DIDI by sex", lambda ratio: DIDI("sex", ratio)),
    *curve_tasks(_TABLE, "adult-opportunity", "equal opportunity by sex", lambda gap: EqualOpportunity("sex", gap)),
    *curve_tasks(_TABLE, "adult-odds", "equalised odds by sex", lambda gap: EqualizedOdds("sex", gap)),
    *curve_tasks(_TABLE, "adult-gedi", "GeDI by age", lambda ratio: GeDI("age", ratio=ratio)),
]
