"""Car sales, which should fall with the price. Data: Kaggle, hsinha53/car-sales."""

from dataclasses import replace
from functools import partial

import pandas as pd

from mt_bench.constraints import Decreasing
from mt_bench.datasets.sources import THESIS
from mt_bench.datasets.task import DataFile, Split, Task

FILE = DataFile("cars.csv", "7f334f1f0f8829f4f0121c19172a7b1f4b4d3c86aae15105b047d423aea05191", THESIS)


def load(full: bool) -> Split:
    table = pd.read_csv(FILE.fetch(), dtype=str).map(str.strip, na_action="ignore").replace(".", None)
    table = table.rename(columns={"Price in thousands": "price", "Sales in thousands": "sales"})
    table = table.drop(columns=["Model", "4-year resale value", "Latest Launch"]) if full else table[["price", "sales"]]
    numbers = table.columns.difference(["Manufacturer", "Vehicle type"])
    return Split.at_random(table.dropna().astype(dict.fromkeys(numbers, float)), "sales", stratify=False)


PARTIAL = Task(
    "cars-partial",
    "regression",
    "Car sales from the price",
    partial(load, False),
    (Decreasing("price", (0, 100)),),
    copies=15,
    audit_copies=150,
    files=(FILE,),
)
REAL_PAIRS = {"n_copies": 0, "pairs": "all"}
TASKS = [
    PARTIAL,
    replace(PARTIAL, name="cars-full", description="Car sales from eleven features", load=partial(load, True)),
    replace(
        PARTIAL,
        name="cars-unaugmented",
        description="cars-partial, where mt and sbr compare real rows only",
        settings={"mt": REAL_PAIRS, "sbr": REAL_PAIRS},
    ),
]
