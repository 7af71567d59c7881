"""The options that LightGBM and XGBoost share."""

from collections.abc import Sequence
from typing import Any, ClassVar

from mt_bench._utils.libraries import library
from mt_bench.errors import require_number
from mt_bench.estimators.folds import FoldEstimator
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.support import ORDER_GUARANTEES, SupportTable
from mt_bench.models.trees import load_kernels
from mt_bench.objectives.choice import FURTHER_OBJECTIVES
from mt_bench.training.data import TrainingData

SMALL_TABLE = 3000  # training rows under which trees are smaller by default


@estimator_dataclass
class BoosterEstimator(FoldEstimator):
    """A booster on each inner fold, whose trees are checked once they are grown.

    Parameters
    ----------
    learning_rate : float, default=0.05
        The factor on each tree's values.
    max_trees : int, default=1500
        The most trees of one fold's booster.
    patience : int, default=40
        It stops after this many trees with no lower loss on the held-out rows.
    column_share : float, default=0.7
        The share of the columns that a tree may split on.
    row_share : float, default=0.8
        The share of the rows that a tree is grown on.
    n_threads : int, default=1
        How many cores the library may use.
    """

    package: ClassVar[str]
    support: ClassVar[SupportTable] = ORDER_GUARANTEES
    objectives = FURTHER_OBJECTIVES

    learning_rate: float = 0.05
    max_trees: int = 1500
    patience: int = 40
    column_share: float = 0.7
    row_share: float = 0.8
    objective: str | None = None
    tweedie_power: float | None = None
    quantiles: float | Sequence[float] | None = None
    n_threads: int = 1

    @classmethod
    def _warm_up(cls, parameters: Any) -> None:
        library(cls.package)
        load_kernels()

    def _check(self, data: TrainingData) -> None:
        require_number("learning_rate", self.learning_rate, 0, above=True)
        for name in ("column_share", "row_share"):
            require_number(name, getattr(self, name), 0, 1, above=True)
        for name in ("max_trees", "patience", "n_threads"):
            require_number(name, getattr(self, name), 1, whole=True)
        super()._check(data)
        library(self.package)
