"""Serious delinquency within two years. Data: Kaggle's competition Give Me Some Credit."""

import pandas as pd

from mt_bench.datasets.sources import directions, field_tasks, on_github
from mt_bench.datasets.task import DataFile

_SOURCE = on_github(
    "SureshThyagara1/CYO---Kaggle-Give-Me-Some-Credit", "a83342095669125411d252e2c07cc10cb44e75c9", "Data"
)
FILE = DataFile("cs-training.csv.zip", "d43d3afeab51f290d5f772ed4fb42944657deb057bbd2f4f5ccdb1fbfec69990", _SOURCE)
_LATE = ["NumberOfTime30-59DaysPastDueNotWorse", "NumberOfTime60-89DaysPastDueNotWorse", "NumberOfTimes90DaysLate"]


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(FILE.fetch(), index_col=0)]


CONSTRAINTS = directions([*_LATE, "RevolvingUtilizationOfUnsecuredLines", "DebtRatio"], ["MonthlyIncome"])
SPECIAL = dict.fromkeys(_LATE, (96, 98))
TASKS = field_tasks(
    "give-me-credit",
    "classification",
    "Delinquency, with gaps and codes",
    (FILE,),
    read,
    "SeriousDlqin2yrs",
    CONSTRAINTS,
    SPECIAL,
)
