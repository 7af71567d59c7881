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
DEFAULT_BUDGET, _POINTS_PER_TABLE = 4096, 200_000
_TRACED_ROWS = 200
_CANDIDATES = 24  # quantiles, and as many evenly spaced values, that the knots are chosen from
_TOLERANCE = 2e-5  # of the scores' variance: a finer grid would only cost time


@dataclass(frozen=True)
class Rearrangement:
    schema: Schema
    constraints: Sequence[Constraint]
    grid_budget: int | None
    n_knots: int | None
    smallest_budget: int = 64
    fused: bool = False

    @contextmanager
    def after(self, estimator: ConstrainedEstimator, data: TrainingData, rng: np.random.Generator) -> Iterator[None]:
        """Put the estimator's model in order once the block has trained it, even if a callback ends the block."""
        try:
            yield
        finally:
            # It is taken away first, so that a failure here leaves no model that lacks the guarantee.
            if (trained := estimator.__dict__.pop("model_", None)) is not None:
                estimator.model_ = grid = self.grid(trained, data, rng)
                estimator.axes_, estimator.grid_size_ = list(grid.axes), math.prod(len(a.knots) for a in grid.axes)

    def check(self) -> None:
        if self.grid_budget is not None:
            require_number("grid_budget", self.grid_budget, 1, MAX_GRID, whole=True)
        if self.n_knots is not None:
            require_number("n_knots", self.n_knots, 2, whole=True)
        for constraint in self.constraints:
            if isinstance(constraint, Monotonic) and constraint.within:
                raise UnsupportedError(
                    f"Rearranging sorts a feature's whole range, so not {constraint}. Use mt-adaptive."
                )
        numbers = {self.schema.position(c.feature) for c in self.constraints if isinstance(c, Monotonic)}
        levels = [len(order.levels) for order in merged_orders(self.constraints, self.schema).values()]
        least = (self.n_knots or 2) ** len(numbers) * math.prod(levels)
        if least > (budget := self.grid_budget or DEFAULT_BUDGET):
            needed = f"{least:,}" if least < 10**12 else f"10^{math.floor(math.log10(least))}"
            # With the default grid, it is the task that is beyond the method, and not an option that is wrong.
            raise (InputError if self.grid_budget or self.n_knots else UnsupportedError)(
                f"The grid needs at least {needed} points for each row, over the grid_budget of {budget:,}. "
                f"Raise grid_budget (up to {MAX_GRID:,}; prediction slows in proportion), "
                f"{'lower n_knots, ' * bool(self.n_knots)}or use the blend or mt-distilled method, which need no grid."
            )

    def grid(self, model: Encoded, data: TrainingData, rng: np.random.Generator) -> Grid:
        axes = {}
        for constraint in self.constraints:
            if isinstance(constraint, Monotonic):
                position = self.schema.position(constraint.feature)
                axes[position] = Axis(position, self._knots(constraint, data.rows[:, position]), constraint.sign)
        for position, order in merged_orders(self.constraints, self.schema).items():
            axes[position] = Axis(position, order.codes(self.schema), at_or_below=order.closure(strict=False))
        grid = Grid(model, tuple(axes.values()), self.fused)
        if self.n_knots is not None or not axes:
            return grid
        rows = data.rows[rng.permutation(len(data))[:_TRACED_ROWS]]
        tolerance, budget = _TOLERANCE * float(grid.unsorted(rows).var()), self.grid_budget or self._budget(grid, data)
        return replace(grid, axes=tuple(place_knots(grid.crossed, grid.axes, rows, budget, tolerance)))

    def _budget(self, grid: Grid, data: TrainingData) -> int:
        """The default budget shrinks with the number of distinct grids that a table like this one needs."""
        free = np.delete(data.rows, [axis.position for axis in grid.axes], axis=1)
        n_grids = len(pd.DataFrame(free).drop_duplicates()) if free.shape[1] else 1
        least = math.prod(2 if axis.at_or_below is None else len(axis.knots) for axis in grid.axes)
        return min(max(_POINTS_PER_TABLE // n_grids, least, self.smallest_budget), DEFAULT_BUDGET)

    def _knots(self, constraint: Monotonic, values: Array) -> Array:
        """Knots over the bounds and the training range."""
        low, high = min(constraint.probed[0], values.min()), max(constraint.probed[1], values.max())
        if self.n_knots is not None:
            return np.linspace(low, high, self.n_knots)
        quantiles = np.quantile(values, np.linspace(0, 1, _CANDIDATES), method="nearest")
        even = np.linspace(low, high, _CANDIDATES)
        return np.unique(np.concatenate([quantiles, np.round(even) if constraint.whole else even]))
