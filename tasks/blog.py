"""Comments on blog posts. Data: UCI Blog Feedback, K. Buza, prepared as in the papers on monotone networks."""

import zipfile

import pandas as pd

from mt_bench.datasets.sources import directions, field_tasks, on_github
from mt_bench.datasets.task import DataFile

_SOURCE = on_github("Akshaya0909/enigma", "b722038f1c9ecd6d030e72805b3c359a33e413df")
FILE = DataFile("BlogFeedback.zip", "d802b5ad26e333ba0f8ad5ceb878f5b4a26ec19797a0284612f7795a601ce0b8", _SOURCE)
_COLUMNS = [*(f"x{number}" for number in range(280)), "comments"]


def read() -> list[pd.DataFrame]:
    """The papers' code takes each file's first row for a header, and holds the count in one byte. So do we."""
    with zipfile.ZipFile(FILE.fetch()) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".csv"))
        files = {name: pd.read_csv(archive.open(name), header=0, names=_COLUMNS, dtype=float) for name in names}
    table = pd.concat({"train": files.pop("blogData_train.csv"), "test": pd.concat(files.values())})
    comments = table.pop("comments") % 256
    table = table[comments <= 8]
    comments = comments[comments <= 8]
    table = table.loc[:, table.max() > table.min()]
    table = pd.concat([(table - table.min()) / (table.max() - table.min()), comments / 8], axis=1)
    return [table.loc["train"], table.loc["test"]]


CONSTRAINTS = directions(f"x{number}" for number in (50, 51, 52, 53, 55, 56, 57, 58))
TASKS = field_tasks(
    "blog", "regression", "Comments on a blog post", (FILE,), read, "comments", CONSTRAINTS, has_fixed_split=True
)
