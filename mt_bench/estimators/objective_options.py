"""The options with which an estimator that is a dataclass is told its objective."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from mt_bench.objectives.choice import LOG_LINK


@dataclass(kw_only=True, repr=False, eq=False)
class LogLinkOptions:
    objectives: ClassVar[tuple[str, ...]] = LOG_LINK

    objective: str | None = None
    tweedie_power: float | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class ObjectiveOptions(LogLinkOptions):
    objectives: ClassVar[tuple[str, ...]] = (*LOG_LINK, "quantile", "ordinal")

    quantiles: float | Sequence[float] | None = None
