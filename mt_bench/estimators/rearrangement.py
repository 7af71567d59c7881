"""The step that makes a trained model exactly monotone, for the estimators that end with it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Decreasing, Increasing, Ordered
from mt_bench.constraints.monotonic import Monotonic, merged_orders
from mt_bench.errors import InputError, UnsupportedError, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.support import SupportTable
from mt_bench.models.base import Encoded
from mt_bench.models.grid import Axis, Grid
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.grid_knots import place_knots

SUPPORT: SupportTable = dict.fromkeys((Increasing, Decreasing, Ordered), "guaranteed")
MAX_GRID = 1_000_000
DEFAULT_BUDGET = 4096
_POINTS_PER_TABLE = 200_000
_N_SAMPLE_ROWS = 200  # on which the knots are chosen
_N_CANDIDATES = 24  # quantiles, and as many evenly spaced values, that the knots are chosen from
_TOLERANCE = 2e-5  # of the scores' variance: a finer grid would only cost time


class RearrangedEstimator(ConstrainedEstimator):
    """The base of the estimators whose `_fit` trains inside `Rearrangement.after`.

    Parameters
    ----------
    grid_budget : int, optional
        The most points in a row's grid, up to 1,000,000. The default is 200,000 divided by the number of distinct
        grids in the training table, kept between 64 (512 for "mt-guaranteed") and 4,096. It always allows two knots
        for each feature. So from 13 constrained features the fit is refused, and a benchmark skips the job, unless
        you raise it.
    n_knots : int, optional
        The number of evenly spaced knots for each feature, with straight lines between them. By default, knots go
        where they cut the error most, and between two of them the answer follows the shape of the model's mean
        response, made monotone. A feature that the model hardly uses may then get one knot, and has no effect.

    Attributes
    ----------
    axes_ : list of Axis
        The knots of each constrained feature.
    grid_size_ : int
        The number of points in a row's grid.
    """

    axes_: list[Axis]
    grid_size_: int


@dataclass(frozen=True)
class Rearrangement:
    """With `fused`, the model is a dense network, and one kernel evaluates it on a whole grid."""

    schema: Schema
    constraints: Sequence[Constraint]
    grid_budget: int | None
    n_knots: int | None
    smallest_budget: int = 64
    fused: bool = False

    @contextmanager
    def after(self, estimator: RearrangedEstimator, data: TrainingData, rng: np.random.Generator) -> Iterator[None]:
        """Put the estimator's model in order once the block has trained it, even if a callback ends the block."""
        try:
            yield
        finally:
            # It is taken away first, so that a failure here leaves no model that lacks the guarantee.
            trained = estimator.__dict__.pop("model_", None)
            if trained is not None:
                grid = self._grid(trained, data, rng)
                estimator.model_ = grid
                estimator.axes_ = list(grid.axes)
                estimator.grid_size_ = math.prod(len(axis.knots) for axis in grid.axes)

    def check(self) -> None:
        if self.grid_budget is not None:
            require_number("grid_budget", self.grid_budget, 1, MAX_GRID, whole=True)
        if self.n_knots is not None:
            require_number("n_knots", self.n_knots, 2, whole=True)
        for constraint in self._directions:
            if constraint.within:
                raise UnsupportedError(
                    f"Rearranging sorts a feature's whole range, so not {constraint}. Use the method blend."
                )
        self._check_grid_size()

    @property
    def _directions(self) -> list[Monotonic]:
        return [constraint for constraint in self.constraints if isinstance(constraint, Monotonic)]

    def _check_grid_size(self) -> None:
        n_numeric_axes = len({self.schema.position(constraint.feature) for constraint in self._directions})
        n_levels = [len(order.levels) for order in merged_orders(self.constraints, self.schema).values()]
        least_size = (self.n_knots or 2) ** n_numeric_axes * math.prod(n_levels)
        budget = self.grid_budget or DEFAULT_BUDGET
        if least_size <= budget:
            return
        needed = f"{least_size:,}" if least_size < 10**12 else f"10^{math.floor(math.log10(least_size))}"
        fewer_knots = "lower n_knots, " if self.n_knots else ""
        # With the default grid, it is the task that is beyond the method, and not an option that is wrong.
        error = InputError if self.grid_budget or self.n_knots else UnsupportedError
        raise error(
            f"The grid needs at least {needed} points for each row, over the grid_budget of {budget:,}. "
            f"Raise grid_budget (up to {MAX_GRID:,}; prediction slows in proportion), "
            f"{fewer_knots}or use the blend or mt-distilled method, which need no grid."
        )

    def _grid(self, model: Encoded, data: TrainingData, rng: np.random.Generator) -> Grid:
        axes = {}
        for constraint in self._directions:
            position = self.schema.position(constraint.feature)
            axes[position] = Axis(position, self._knots(constraint, data.rows[:, position]), constraint.sign)
        for position, order in merged_orders(self.constraints, self.schema).items():
            axes[position] = Axis(position, order.codes(self.schema), at_or_below=order.closure(strict=False))
        grid = Grid(model, tuple(axes.values()), self.fused)
        if self.n_knots is not None or not axes:
            return grid
        rows = data.rows[rng.permutation(len(data))[:_N_SAMPLE_ROWS]]
        tolerance = _TOLERANCE * float(grid.unsorted(rows).var())
        budget = self.grid_budget or self._default_budget(grid, data)
        return replace(grid, axes=tuple(place_knots(grid.crossed, grid.axes, rows, budget, tolerance)))

    def _default_budget(self, grid: Grid, data: TrainingData) -> int:
        """It shrinks with the number of distinct grids that a table like this one needs."""
        free = np.delete(data.rows, [axis.position for axis in grid.axes], axis=1)
        n_grids = len(pd.DataFrame(free).drop_duplicates()) if free.shape[1] else 1
        least = math.prod(2 if axis.at_or_below is None else len(axis.knots) for axis in grid.axes)
        return min(max(_POINTS_PER_TABLE // n_grids, least, self.smallest_budget), DEFAULT_BUDGET)

    def _knots(self, constraint: Monotonic, values: Array) -> Array:
        """Knots over the bounds and the training range."""
        low = min(constraint.probed[0], values.min())
        high = max(constraint.probed[1], values.max())
        if self.n_knots is not None:
            return np.linspace(low, high, self.n_knots)
        quantiles = np.quantile(values, np.linspace(0, 1, _N_CANDIDATES), method="nearest")
        even = np.linspace(low, high, _N_CANDIDATES)
        return np.unique(np.concatenate([quantiles, np.round(even) if constraint.whole else even]))
