"""Visits to a doctor in the RAND Health Insurance Experiment. Data: Deb and Trivedi, 2002, from the R package Ecdat."""

from dataclasses import replace

import pandas as pd

from mt_bench.constraints import Valley
from mt_bench.datasets.sources import ECDAT, directions, field_tasks, read_rda, shaped_and_twin
from mt_bench.datasets.task import DataFile

FILE = DataFile("DoctorContacts.rda", "74907f45cdfcb740aa22c95fd0dfd668d31e5a9c06caa54491951fb6dddd8618", ECDAT)


def read() -> list[pd.DataFrame]:
    return [read_rda(FILE).drop(columns="child")]  # it would stand in for age


DIRECTIONS = directions(["ndisease", "physlim"], ["lc"])
(_TASK,) = field_tasks("rand-health", "regression", "Counts of visits to a doctor", (FILE,), read, "mdu", DIRECTIONS)
_COUNTS = replace(_TASK, metric="deviance", objective="poisson")
TASKS = shaped_and_twin(_COUNTS, Valley("age"))
