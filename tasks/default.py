"""Credit-card default. Data: UCI Default of Credit Card Clients (DOI 10.24432/C55S3H), CC BY 4.0."""

from dataclasses import replace
from functools import partial

import pandas as pd

from mt_bench.constraints import DIDI, EqualOpportunity, GeDI, Increasing
from mt_bench.datasets.curves import curve_tasks
from mt_bench.datasets.sources import THESIS, field_tasks
from mt_bench.datasets.task import DataFile, Split, Task

FILE = DataFile("default.csv", "6a2bd32f02c136d1687cbe5fc20cd6f1555c8301592db372e42fabd0e16163fd", THESIS)
DELAYS = tuple(Increasing(f"PAY_{month}", (-2, 8), whole=True) for month in (0, 2, 3, 4, 5, 6))


def read() -> pd.DataFrame:
    return pd.read_csv(FILE.fetch(), dtype=dict.fromkeys(["SEX", "EDUCATION", "MARRIAGE"], str)).drop(columns="ID")


def load(full: bool) -> Split:
    table = read()
    if not full:
        table = table.loc[table["MARRIAGE"].isin(["1", "2"]), ["MARRIAGE", "PAY_0", "default"]]
    return Split.at_random(table, "default", stratify=True)


PARTIAL = Task(
    "default-partial",
    "classification",
    "Default from marital status and the latest delay",
    partial(load, False),
    DELAYS[:1],
    copies=7,
    files=(FILE,),
)
FULL = Task(
    "default-full",
    "classification",
    "Default from 23 features, rising in six delays",
    partial(load, True),
    DELAYS,
    copies=3,
    audit_copies=4,
    files=(FILE,),
)
FAIR = (*DELAYS, DIDI("SEX", scale="probability"))
(_TABLE,) = field_tasks("default", "classification", "Credit-card default", (FILE,), lambda: [read()], "default", ())
_AMONG_PAYERS = partial(EqualOpportunity, "SEX", among="negative")
TASKS = [
    PARTIAL,
    FULL,
    replace(FULL, name="default-fair", description="default-full, also fair to sex", constraints=FAIR),
    *curve_tasks(_TABLE, "default-opportunity", "equal opportunity by sex", _AMONG_PAYERS),
    *curve_tasks(_TABLE, "default-gedi", "GeDI by age", lambda ratio: GeDI("AGE", ratio=ratio)),
]
