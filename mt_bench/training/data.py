"""The checked rows, targets and weights that every method trains on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import PopulationConstraint, Totals
from mt_bench.constraints.stencil import Units
from mt_bench.errors import UnsupportedError
from mt_bench.objectives import Objective
from mt_bench.objectives.decision import predicted_classes
from mt_bench.schema.columns import Schema
from mt_bench.schema.splitting import Ties


@dataclass(frozen=True)
class TrainingData:
    """Checked training input.

    `targets` has one column of standardised labels in regression, one of 0 and 1 for two classes, and one
    column for each class otherwise. Unlabelled rows hold NaN. `weights` are positive and average 1.
    With an exposure, the label is the rate, and the exposure is a factor of the weight.
    """

    rows: Array
    targets: Array
    weights: Array
    objective: Objective
    as_given: Array | None = None  # the rows with their gaps and codes, if they have any
    ties: Ties | None = None  # that every fold and hold-out follows
    protected: Array | None = None  # columns that only population constraints see
    protected_schema: Schema | None = None
    threshold: float | None = None  # from which the second of two classes is predicted

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def unfilled(self) -> Array:
        """The rows as they came. In `rows`, a gap or a code is the column's median."""
        return self.rows if self.as_given is None else self.as_given

    @property
    def n_classes(self) -> int:
        """0 in regression."""
        return getattr(self.objective, "n_classes", 0)

    @property
    def is_labelled(self) -> Array:
        return ~np.isnan(self.targets[:, 0])

    @property
    def learner_labels(self) -> Array:
        """What another estimator is fitted to: the classes' numbers, or else the targets."""
        return self.objective.labels(self.targets) if self.objective.classifies else self.targets[:, 0]

    def take(self, index: Array) -> "TrainingData":
        weights = self.weights[index]
        weights = weights / weights.mean() if len(weights) else weights
        arrays = {name: getattr(self, name) for name in ("rows", "targets", "as_given", "protected")}
        taken: dict[str, Any] = {name: own[index] for name, own in arrays.items() if own is not None}
        return replace(self, **taken, weights=weights, ties=self.ties and self.ties.take(index))

    def totals(self, constraint: PopulationConstraint, schema: Schema) -> Totals:
        """The constraint as a limit on the targets of these rows."""
        return self.totals_in_users_units(constraint, schema).on_targets(self.units)

    def totals_in_users_units(self, constraint: PopulationConstraint, schema: Schema) -> Totals:
        # The rows go in as they came: a filled gap would join the median's group.
        rows = self.unfilled if self.protected is None else np.column_stack([self.unfilled, self.protected])
        labels = self.units.of_user(self.per_class(self.targets))
        return constraint.compile_weighted(rows, schema.beside(self.protected_schema), labels, self.weights)

    def measure(self, constraint: PopulationConstraint, totals: Totals, outputs: Array) -> tuple[str, float, float]:
        """The constraint's figure and its excess, as an audit would give them. `totals` are in the user's units."""
        counted = self.per_class(outputs, rounded=constraint.on_classes)
        labels = self.per_class(self.targets)
        return constraint.measure(totals, self.units.of_user(counted), self.units.of_user(labels))

    @property
    def units(self) -> Units:
        """How the targets stand to what the user gets, which for classes is the same probability."""
        if self.objective.classifies:
            return Units()
        origin = self.objective.labels(np.zeros((1, 1))).item()
        return Units(origin, self.objective.unit)

    @property
    def labelled_ties(self) -> Ties | None:
        """Those of the labelled rows, if they leave anything to part."""
        return ties if self.ties and (ties := self.ties.take(self.is_labelled)).count > 1 else None

    def labelled(self) -> "TrainingData":
        return self.take(self.is_labelled)

    def shuffled_by_class(self, rng: np.random.Generator) -> Array:
        """The labelled rows in random order within each class, so that evenly spaced picks are stratified."""
        labelled = rng.permutation(np.flatnonzero(self.is_labelled))
        if not self.objective.classifies:
            return labelled
        return labelled[np.argsort(self.per_class(self.targets[labelled]).argmax(axis=1), stable=True)]

    def held_rows(self, share: float, rng: np.random.Generator) -> Array:
        """The positions of `share` of the labelled rows, or none if that is under two."""
        if share and (ties := self.labelled_ties):
            return np.asarray(np.flatnonzero(self.is_labelled)[ties.hold_out(share, int(rng.integers(2**31)))[1]])
        labelled = self.shuffled_by_class(rng)
        held = np.sort(labelled[np.diff(np.floor(np.arange(len(labelled) + 1) * share + 1e-9)) > 0])
        return held if len(held) >= 2 else held[:0]

    def hold_out(self, share: float, rng: np.random.Generator) -> tuple["TrainingData", "TrainingData"]:
        """Split off `share` of the labelled rows. With too few rows for that, both parts are the whole."""
        if not len(held := self.held_rows(share, rng)):
            return self, self.labelled()
        return self.take(np.setdiff1d(np.arange(len(self)), held)), self.take(held)

    def folds(self, count: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        """The positions of the training and the held-out labelled rows in each fold, stratified for classes.

        Where that would leave a fold without a class, or with under two rows held out, one fold holds all as both.
        """
        if ties := self.labelled_ties:
            known = np.flatnonzero(self.is_labelled)
            return [(known[train], known[held]) for train, held in ties.folds(count, int(rng.integers(2**31)))]
        labelled = self.shuffled_by_class(rng)
        needs_all = self.objective.classifies and self.objective.name != "ordinal"
        rarest = self.per_class(self.targets[labelled]).sum(axis=0).min() if needs_all else np.inf
        if len(labelled) < 2 * count or rarest < 2:
            return [(np.sort(labelled),) * 2]
        held = [np.sort(labelled[fold::count]) for fold in range(count)]
        return [(np.setdiff1d(labelled, own), own) for own in held]

    def outputs(self, scores: Array) -> Array:
        return self.objective.outputs(scores)

    def outputs_of(self, predictions: Array) -> Array:
        """What the user gets, back on the scale of the targets."""
        if self.objective.classifies:
            return self.objective.from_per_class(predictions)
        return self.objective.targets(predictions)

    def per_class(self, outputs: Array, *, rounded: bool = False) -> Array:
        """`rounded` gives each row's predicted class, one-hot."""
        if rounded and self.threshold is not None:
            return np.eye(2)[predicted_classes(self.objective.per_class(outputs), self.threshold)]
        return self.objective.per_class(outputs, rounded=rounded)

    def loss(self, scores: Array) -> float:
        """The weighted loss of `scores` on the labelled rows."""
        return float(self.row_losses(scores).mean())

    def row_losses(self, scores: Array) -> Array:
        known = self.is_labelled
        losses = self.objective.row_losses(scores[known], self.targets[known])
        return np.asarray(losses * self.weights[known] / self.weights[known].mean())


def require_one_output(data: TrainingData, model: str) -> None:
    if data.objective.n_outputs > 1:
        raise UnsupportedError(
            f"Only binary classification is supported by {model}, but the target has {data.n_classes} classes. "
            "Merge them into two, or use Moving Targets or SBR."
        )
