"""Making any estimator exactly monotone, by sorting its predictions on a grid."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint, Decreasing, Increasing, Ordered
from mt_bench.constraints.monotonic import Monotonic, merged_orders
from mt_bench.errors import InputError, UnsupportedError, require_choice, require_number
from mt_bench.methods.common import learners
from mt_bench.methods.common.estimator import Classifier, ConstrainedEstimator, Regressor, Report, Support
from mt_bench.methods.common.training_data import TrainingData
from mt_bench.models.grid import Axis, place_knots, rearranged_scores
from mt_bench.schema.encoding import encode

MAX_GRID = 1_000_000
DEFAULT_BUDGET, _POINTS_PER_TABLE = 4096, 200_000
_TRACED_ROWS = 200
_CANDIDATES = 24  # quantiles, and as many evenly spaced values, that the knots are chosen from
_TOLERANCE = 2e-5  # of the scores' variance: a finer grid would only cost time


class RearrangingEstimator(ConstrainedEstimator):
    """A subclass supplies the model to be rearranged, as `_raw_scores`."""

    support: ClassVar[Mapping[type[Constraint], Support]] = dict.fromkeys(
        (Increasing, Decreasing, Ordered), "guaranteed"
    )
    _smallest_budget: ClassVar[int] = 64
    grid_budget: int | None
    n_knots: int | None

    def support_of(self, constraint: Constraint) -> Support:
        """A callback sees the model before it is rearranged."""
        support = super().support_of(constraint)
        return "encouraged" if support == "guaranteed" and getattr(self, "axes_", None) == [] else support

    @contextmanager
    def _rearranging(self, data: TrainingData, rng: np.random.Generator, report: Report) -> Iterator[Report]:
        """Train inside this block, reporting to what it yields. The grid is placed however the training ends."""
        self.axes_: list[Axis] = []
        can_predict = False

        def relay(record: dict[str, float]) -> None:
            nonlocal can_predict
            can_predict = True
            report(record)

        try:
            yield relay
            can_predict = True
        finally:
            if can_predict:
                self._place_grid(data, rng)
            else:
                del self.schema_  # nothing was learnt, and an earlier fit must not answer without its grid

    def _check_grid(self) -> None:
        if self.grid_budget is not None:
            require_number("grid_budget", self.grid_budget, 1, MAX_GRID, whole=True)
        if self.n_knots is not None:
            require_number("n_knots", self.n_knots, 2, whole=True)
        for constraint in self._shapes:
            if isinstance(constraint, Monotonic) and constraint.within:
                raise UnsupportedError(
                    f"Rearranging sorts a feature's whole range, so not {constraint}. Use mt-adaptive."
                )
        numbers = {self.schema_.position(c.feature) for c in self._shapes if isinstance(c, Monotonic)}
        levels = [len(order.levels) for order in merged_orders(self.constraints_, self.schema_).values()]
        least = (self.n_knots or 2) ** len(numbers) * math.prod(levels)
        if least > (budget := self.grid_budget or DEFAULT_BUDGET):
            needed = f"{least:,}" if least < 10**12 else f"10^{math.floor(math.log10(least))}"
            # With the default grid, it is the task that is beyond the method, and not an option that is wrong.
            raise (InputError if self.grid_budget or self.n_knots else UnsupportedError)(
                f"The grid needs at least {needed} points for each row, over the grid_budget of {budget:,}. "
                f"Raise grid_budget (up to {MAX_GRID:,}; prediction slows in proportion), "
                f"{'lower n_knots, ' * bool(self.n_knots)}or use the trees or umnn method, which need no grid."
            )

    def _place_grid(self, data: TrainingData, rng: np.random.Generator) -> None:
        axes = {}
        for constraint in self._shapes:
            if isinstance(constraint, Monotonic):
                position = self.schema_.position(constraint.feature)
                axes[position] = Axis(position, self._knots(constraint, data.rows[:, position]), constraint.sign)
        for position, order in merged_orders(self.constraints_, self.schema_).items():
            axes[position] = Axis(position, order.codes(self.schema_), at_or_below=order.closure(strict=False))
        self.axes_ = list(axes.values())
        if self.n_knots is None and axes:
            rows = data.rows[rng.permutation(len(data))[:_TRACED_ROWS]]
            tolerance = _TOLERANCE * float(self._raw_scores(rows).var())
            self.axes_ = place_knots(
                self._grid_scores, self.axes_, rows, self.grid_budget or self._budget(data), tolerance
            )
        self.grid_size_ = int(np.prod([len(axis.knots) for axis in self.axes_]))

    def _budget(self, data: TrainingData) -> int:
        """The default budget shrinks with the number of distinct grids that a table like this one needs."""
        free = np.delete(data.rows, [axis.position for axis in self.axes_], axis=1)
        n_grids = len(pd.DataFrame(free).drop_duplicates()) if free.shape[1] else 1
        least = math.prod(2 if axis.at_or_below is None else len(axis.knots) for axis in self.axes_)
        return min(max(_POINTS_PER_TABLE // n_grids, least, self._smallest_budget), DEFAULT_BUDGET)

    def _knots(self, constraint: Monotonic, values: Array) -> Array:
        """Knots over the bounds and the training range."""
        low, high = min(constraint.probed[0], values.min()), max(constraint.probed[1], values.max())
        if self.n_knots is not None:
            return np.linspace(low, high, self.n_knots)
        quantiles = np.quantile(values, np.linspace(0, 1, _CANDIDATES), method="nearest")
        even = np.linspace(low, high, _CANDIDATES)
        return np.unique(np.concatenate([quantiles, np.round(even) if constraint.whole else even]))

    def _raw_scores(self, rows: Array) -> Array:
        raise NotImplementedError

    def _grid_scores(self, rows: Array, positions: list[int], points: Array) -> Array:
        """The raw scores, (rows, points), when each point in turn replaces the columns at `positions`."""
        crossed = np.repeat(rows[:, None, :], len(points), axis=1)
        crossed[:, :, positions] = points
        return self._raw_scores(crossed.reshape(-1, rows.shape[1])).reshape(len(rows), len(points))

    def _scores(self, rows: Array) -> Array:
        return rearranged_scores(self._grid_scores, self.axes_, rows) if self.axes_ else self._raw_scores(rows)


class _Rearranged(RearrangingEstimator):
    def __init__(
        self,
        estimator: Any = "boosting",
        *,
        constraints: Sequence[Constraint] | None = None,
        grid_budget: int | None = None,
        n_knots: int | None = None,
        scaling: str | None = "auto",
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.constraints = constraints
        self.grid_budget = grid_budget
        self.n_knots = n_knots
        self.scaling = scaling
        self.random_state = random_state

    def _check(self, data: TrainingData) -> None:
        require_choice("scaling", self.scaling, ("auto", "standard", "minmax", None))
        learners.new_learner(self.estimator, data.n_classes, np.random.default_rng(0))
        self._check_grid()

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        learner, self._n_classes = learners.new_learner(self.estimator, data.n_classes, rng), data.n_classes
        # Our own estimators and pipelines name their columns; a bare learner wants numbers.
        takes_table = isinstance(learner, ConstrainedEstimator) or hasattr(learner, "steps")
        self._scaling: Any = (None if takes_table else "standard") if self.scaling == "auto" else self.scaling
        self.estimator_ = learner
        with self._rearranging(data, rng, report) as relay:
            if isinstance(learner, ConstrainedEstimator):
                labels = data.targets @ np.arange(data.n_classes) if data.n_classes > 2 else data.targets[:, 0]
                learner.fit(self._inputs(data.rows), labels, data.weights, callback=lambda _, record: relay(record))
            else:
                known = data.labelled()
                self.estimator_ = learners.teach(learner, self._inputs(known.rows), known.targets, known.weights, rng)

    def _inputs(self, rows: Array) -> Any:
        return (
            self.schema_.to_table(rows) if self._scaling is None else encode(self.schema_, rows, self._scaling, float)
        )

    def _raw_scores(self, rows: Array) -> Array:
        scores = learners.learner_scores(self.estimator_, self._inputs(rows), self._n_classes)
        if not np.isfinite(scores).all():
            raise InputError("The wrapped estimator predicted NaN or infinity, which cannot be put in order.")
        return scores


class RearrangedRegressor(Regressor, _Rearranged):
    """Fit any estimator, and make it monotone in the declared features everywhere, by construction.

    To predict, a row's free features are held, the estimator is evaluated on a grid over the constrained ones,
    the values are sorted along each axis in turn, and the row is interpolated multilinearly, flat outside the
    grid. So a prediction costs up to `grid_budget` of the estimator's. The knots are placed where they follow the
    fitted estimator best, or evenly if `n_knots` is given. The estimator's answer for a row must not depend on
    chance or on the other rows that it is asked about.

    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> model = RearrangedRegressor(KNeighborsRegressor(1), constraints=[Increasing(0)], n_knots=3)
    >>> model.fit([[0.0], [1.0], [2.0]], [0.0, 2.0, 1.0]).predict([[0.0], [1.0], [2.0]]).round(6).tolist()
    [0.0, 1.0, 2.0]
    """


class RearrangedClassifier(Classifier, _Rearranged):
    """The classifier that matches `RearrangedRegressor`. It sorts and interpolates the log-odds."""
