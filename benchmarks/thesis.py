"""The thesis's published figures."""

from pathlib import Path

import pandas as pd

TABLES = {
    "synthetic": "3.1",
    "puzzles-partial": "3.2",
    "puzzles-full": "3.2",
    "cars-partial": "3.3",
    "cars-unaugmented": "3.3",
    "cars-full": "3.3",
    "restaurants": "3.4",
    "law-partial": "3.5",
    "law-full": "3.5",
    "default-partial": "3.6",
    "default-full": "3.6",
}
SCENARIOS = [task for task in TABLES if task != "cars-unaugmented"]


def published() -> pd.DataFrame:
    """One row for each task and method. "<1e-5" counts as 0, and the "NA" runs are the task cars-unaugmented."""
    figures = pd.read_csv(Path(__file__).with_name("thesis-results.csv"), comment="#")
    figures["value"] = figures["value"].replace("<1e-5", "0").astype(float)
    figures.loc[figures["method"].str.endswith("-na"), "task"] = "cars-unaugmented"
    figures["method"] = figures["method"].str.removesuffix("-na")
    return figures.pivot(index=["task", "method"], columns="metric", values="value")
