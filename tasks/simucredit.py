"""Loan approvals. Data: simulated, from the PiML toolbox."""

import pandas as pd

from mt_bench.datasets.sources import PIML, directions, field_tasks
from mt_bench.datasets.task import DataFile

FILE = DataFile("SimuCredit.csv", "81bf6970cf9c7a469dc8f4faad312df0e5eed371729c05579bef7e2ba788f225", PIML)


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(FILE.fetch()).drop(columns=["Gender", "Race"])]  # protected, so no inputs


CONSTRAINTS = directions(
    ["Mortgage", "Balance"], ["Amount Past Due", "Utilization", "Delinquency", "Credit Inquiry", "Open Trade"]
)
TASKS = field_tasks("simucredit", "classification", "Simulated loan approvals", (FILE,), read, "Approved", CONSTRAINTS)
