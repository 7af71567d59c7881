"""Passing the bar exam. Data: LSAC National Longitudinal Bar Passage Study, L. Wightman, 1998."""

from dataclasses import replace
from functools import partial

import pandas as pd

from mt_bench.constraints import DIDI, Increasing
from mt_bench.datasets.sources import THESIS
from mt_bench.datasets.task import DataFile, Split, Task

FILE = DataFile("law.csv", "14461269477cc8b0572253187cc8e10e9a726fa496153dd160f180e4963bc12e", THESIS)
CATEGORIES = ["gender", "race1", "cluster", "fulltime"]
MONOTONE = (Increasing("lsat", (0, 50)), Increasing("ugpa", (0, 4)))


def load(full: bool) -> Split:
    columns = ["lsat", "ugpa", *(["decile1", "decile3", "fam_inc", *CATEGORIES] if full else []), "pass_bar"]
    table = pd.read_csv(FILE.fetch(), usecols=columns, dtype=dict.fromkeys(CATEGORIES, str), na_values=" ")
    return Split.at_random(table[columns].dropna().astype({"pass_bar": int}), "pass_bar", stratify=True)


PARTIAL = Task(
    "law-partial",
    "classification",
    "Bar passage from test score and grades",
    partial(load, False),
    MONOTONE,
    audit_copies=8,
    files=(FILE,),
)
FULL = replace(PARTIAL, name="law-full", description="Bar passage from nine features", load=partial(load, True))
# Nearly everyone is predicted to pass, so it is the probabilities that tell the groups apart.
FAIR = (*MONOTONE, DIDI("race1", scale="probability"))
TASKS = [PARTIAL, FULL, replace(FULL, name="law-fair", description="law-full, also fair to race", constraints=FAIR)]
