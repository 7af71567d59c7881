"""What a model keeps of its table and of its scores at the fit, for `monitor` to compare later rows with."""

from dataclasses import dataclass

from mt_bench._utils.arrays import Array
from mt_bench.models.bins import Bins
from mt_bench.schema.columns import Column


@dataclass(frozen=True)
class Histogram:
    """How many rows a column had in each bin."""

    column: Column
    bins: Bins
    counts: Array


@dataclass(frozen=True)
class Figure:
    """A score on some rows, with its 95% interval. `group` is empty unless it is about a protected group."""

    name: str
    group: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Baseline:
    """`columns` follow the model's schema. `n_cases` counts independent rows, and `figures` are of held-out rows."""

    score: Histogram
    columns: tuple[Histogram, ...]
    n_cases: float
    figures: tuple[Figure, ...]
