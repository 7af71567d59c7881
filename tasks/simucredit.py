"""Loan approvals. Data: simulated, from the PiML toolbox."""

from dataclasses import replace
from functools import partial

import pandas as pd

from mt_bench.constraints import DIDI, EqualOpportunity
from mt_bench.datasets.curves import curve_tasks
from mt_bench.datasets.sources import PIML, directions, field_tasks
from mt_bench.datasets.task import DataFile, Roles

FILE = DataFile("SimuCredit.csv", "81bf6970cf9c7a469dc8f4faad312df0e5eed371729c05579bef7e2ba788f225", PIML)


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(FILE.fetch()).drop(columns=["Gender", "Race"])]  # protected, so no inputs


def read_with_race() -> list[pd.DataFrame]:
    return [pd.read_csv(FILE.fetch()).drop(columns="Gender")]


CONSTRAINTS = directions(
    ["Mortgage", "Balance"], ["Amount Past Due", "Utilization", "Delinquency", "Credit Inquiry", "Open Trade"]
)
TASKS = field_tasks("simucredit", "classification", "Simulated loan approvals", (FILE,), read, "Approved", CONSTRAINTS)

(_TABLE,) = field_tasks("simucredit", "classification", "Loans", (FILE,), read_with_race, "Approved", CONSTRAINTS)
_HIDDEN = replace(_TABLE, roles=Roles(protected=("Race",)))
TASKS += [
    *curve_tasks(_HIDDEN, "simucredit-didi", "DIDI by race, which is hidden", partial(DIDI, "Race")),
    *curve_tasks(
        _HIDDEN,
        "simucredit-opportunity",
        "equal opportunity by race, which is hidden",
        partial(EqualOpportunity, "Race"),
    ),
]
