"""The checked rows, targets and weights that every method trains on."""

from dataclasses import dataclass, replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import PopulationConstraint, Totals
from mt_bench.constraints.rules.rows import RuleRows
from mt_bench.constraints.stencil import Units
from mt_bench.errors import UnsupportedError
from mt_bench.objectives import Objective
from mt_bench.objectives.decision import predicted_classes
from mt_bench.schema.columns import Schema
from mt_bench.schema.splitting import Ties


@dataclass(frozen=True)
class TrainingData:
    """The checked training input, which an estimator's `fit` hands to the method's `_fit`.

    A model's *scores* are what it computes, such as log-odds. Its *outputs* are those on the scale of the targets.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_columns)
        The table as numbers. A category is its number, and a gap or a special code is the column's median.
    targets : ndarray of shape (n_rows, n_outputs)
        One column of standardised labels in regression, one of 0 and 1 for two classes, and one column for each class
        otherwise. Unlabelled rows hold NaN. With an exposure, the label is the rate.
    weights : ndarray of shape (n_rows,)
        They are positive and average 1. An exposure is a factor of the weight.
    objective : Objective
        The loss and the link, with the labels' scale.
    as_given : ndarray, optional
        The rows with their gaps and codes, if they have any. Read `unfilled`, which is always there.
    ties : Ties, optional
        The groups or the times that every fold and hold-out follows.
    protected : ndarray, optional
        Columns that only population constraints see.
    protected_schema : Schema, optional
        What those columns are.
    threshold : float, optional
        The probability from which the second of two classes is predicted.
    rule_rows : RuleRows, optional
        The rows as the user gave them, if there is a `Rule` to show them to.

    Attributes
    ----------
    unfilled : ndarray of shape (n_rows, n_columns)
        The rows with their gaps and codes.
    n_classes : int
        The number of classes, or 0 in regression.
    is_labelled : ndarray of bool
        Whether each row has a label.
    learner_labels : ndarray of shape (n_rows,)
        What another library's estimator is fitted to: the classes' numbers, or else the targets.
    units : Units
        How the targets stand to what the user gets.
    labelled_ties : Ties or None
        The ties of the labelled rows, if they have more than one group or time.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench.methods import TrainingData
    >>> from mt_bench.objectives import BinaryLogLoss
    >>> targets = np.array([[0.0], [1.0], [np.nan]])
    >>> data = TrainingData(np.array([[1.0], [2.0], [3.0]]), targets, np.ones(3), BinaryLogLoss())
    >>> data.labelled().rows.tolist()
    [[1.0], [2.0]]
    >>> round(data.loss(np.zeros((3, 1))), 3)  # even odds cost log(2)
    0.693
    """

    rows: Array
    targets: Array
    weights: Array
    objective: Objective
    as_given: Array | None = None
    ties: Ties | None = None
    protected: Array | None = None
    protected_schema: Schema | None = None
    threshold: float | None = None
    rule_rows: RuleRows | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def unfilled(self) -> Array:
        """The rows as they came. In `rows`, a gap or a code is the column's median."""
        return self.rows if self.as_given is None else self.as_given

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 in regression."""
        return getattr(self.objective, "n_classes", 0)

    @property
    def is_labelled(self) -> Array:
        """Whether each row has a label."""
        return ~np.isnan(self.targets[:, 0])

    @property
    def learner_labels(self) -> Array:
        """What another estimator is fitted to: the classes' numbers, or else the targets."""
        return self.objective.labels(self.targets) if self.objective.classifies else self.targets[:, 0]

    @property
    def units(self) -> Units:
        """How the targets stand to what the user gets, which for classes is the same probability."""
        if self.objective.classifies:
            return Units()
        origin = self.objective.labels(np.zeros((1, 1))).item()
        return Units(origin, self.objective.unit)

    @property
    def labelled_ties(self) -> Ties | None:
        """The ties of the labelled rows, if they have more than one group or time."""
        if self.ties is None:
            return None
        ties = self.ties.take(self.is_labelled)
        return ties if ties.count > 1 else None

    # Subsets of the rows.

    def take(self, index: Array) -> "TrainingData":
        """Select some rows.

        Parameters
        ----------
        index : ndarray
            Their positions, or a mask.

        Returns
        -------
        TrainingData
            Those rows, with weights that average 1 again.
        """
        weights = self.weights[index]
        return replace(
            self,
            rows=self.rows[index],
            targets=self.targets[index],
            weights=weights / weights.mean() if len(weights) else weights,
            as_given=None if self.as_given is None else self.as_given[index],
            ties=None if self.ties is None else self.ties.take(index),
            protected=None if self.protected is None else self.protected[index],
            rule_rows=None if self.rule_rows is None else self.rule_rows.take(index),
        )

    def labelled(self) -> "TrainingData":
        """Leave out the unlabelled rows.

        Returns
        -------
        TrainingData
            The rows that have a label.
        """
        return self.take(self.is_labelled)

    def shuffled_by_class(self, rng: np.random.Generator) -> Array:
        """Shuffle the labelled rows within each class, so that evenly spaced picks are stratified.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ndarray
            The positions of the labelled rows, class by class.
        """
        labelled = rng.permutation(np.flatnonzero(self.is_labelled))
        if not self.objective.classifies:
            return labelled
        classes = self.per_class(self.targets[labelled]).argmax(axis=1)
        return labelled[np.argsort(classes, stable=True)]

    def held_rows(self, share: float, rng: np.random.Generator) -> Array:
        """Choose labelled rows to hold out. The choice follows the `ties`, and is otherwise stratified for classes.

        Parameters
        ----------
        share : float
            Of the labelled rows.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ndarray
            Their positions. Without ties, there are none if the share comes to fewer than two rows.
        """
        ties = self.labelled_ties
        if share and ties:
            _, held_out = ties.hold_out(share, int(rng.integers(2**31)))
            return np.asarray(np.flatnonzero(self.is_labelled)[held_out])
        labelled = self.shuffled_by_class(rng)
        n_picked_so_far = np.floor(np.arange(len(labelled) + 1) * share + 1e-9)
        held_out = np.sort(labelled[np.diff(n_picked_so_far) > 0])
        return held_out if len(held_out) >= 2 else held_out[:0]

    def hold_out(self, share: float, rng: np.random.Generator) -> tuple["TrainingData", "TrainingData"]:
        """Split off some labelled rows, as for early stopping.

        Parameters
        ----------
        share : float
            Of the labelled rows.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        train : TrainingData
            The other rows, with the unlabelled ones.
        held_out : TrainingData
            The rows that were split off. With too few rows for that, both parts have all the labelled ones.
        """
        train, held_out = self.split_rows(share, rng)
        return self.take(train), self.take(held_out)

    def split_rows(self, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
        """Give the positions of the two parts that `hold_out` makes.

        Parameters
        ----------
        share : float
            Of the labelled rows.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        train : ndarray
            Those of the other rows, with the unlabelled ones.
        held_out : ndarray
            Those of the rows that are split off.
        """
        held_out = self.held_rows(share, rng)
        train = np.setdiff1d(np.arange(len(self)), held_out)
        return train, held_out if len(held_out) else np.flatnonzero(self.is_labelled)

    def folds(self, count: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        """Split the labelled rows into folds. They follow the `ties`, and are otherwise stratified for classes.

        Parameters
        ----------
        count : int
            The number of folds.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        list of (ndarray, ndarray)
            The positions of each fold's training and held-out rows. Where a fold would lack a class, or hold out
            fewer than two rows, there is one fold that has all rows as both.
        """
        ties = self.labelled_ties
        if ties:
            labelled = np.flatnonzero(self.is_labelled)
            splits = ties.folds(count, int(rng.integers(2**31)))
            return [(labelled[train], labelled[held_out]) for train, held_out in splits]
        labelled = self.shuffled_by_class(rng)
        if len(labelled) < 2 * count or self._has_lone_class(labelled):
            all_rows = np.sort(labelled)
            return [(all_rows, all_rows)]
        held_out_by_fold = [np.sort(labelled[fold::count]) for fold in range(count)]
        return [(np.setdiff1d(labelled, held_out), held_out) for held_out in held_out_by_fold]

    def _has_lone_class(self, labelled: Array) -> bool:
        """Whether some fold would train without a class that it needs. Ordered classes can do without one."""
        if not self.objective.classifies or self.objective.name == "ordinal":
            return False
        return bool(self.per_class(self.targets[labelled]).sum(axis=0).min() < 2)

    # Scores, outputs and losses.

    def outputs(self, scores: Array) -> Array:
        """Bring scores to the scale of the targets.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_outputs)
            What a model computes, such as log-odds.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The outputs, such as probabilities.
        """
        return self.objective.outputs(scores)

    def outputs_of(self, predictions: Array) -> Array:
        """Bring what the user gets back to the scale of the targets.

        Parameters
        ----------
        predictions : ndarray
            Numbers in the labels' units, or a probability for each class.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The outputs.
        """
        if self.objective.classifies:
            return self.objective.from_per_class(predictions)
        return self.objective.targets(predictions)

    def per_class(self, outputs: Array, *, rounded: bool = False) -> Array:
        """Give outputs a column for each class.

        Parameters
        ----------
        outputs : ndarray of shape (n_rows, n_outputs)
            Outputs or targets.
        rounded : bool, default=False
            Whether to give each row's predicted class, one-hot, in place of its probabilities.

        Returns
        -------
        ndarray
            A column for each class. In regression, the outputs as they are.
        """
        if rounded and self.threshold is not None:
            classes = predicted_classes(self.objective.per_class(outputs), self.threshold)
            return np.eye(2)[classes]
        return self.objective.per_class(outputs, rounded=rounded)

    def loss(self, scores: Array) -> float:
        """Compute the objective's loss.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_outputs)
            A model's scores for all rows.

        Returns
        -------
        float
            The weighted mean over the labelled rows.
        """
        return float(self.row_losses(scores).mean())

    def row_losses(self, scores: Array) -> Array:
        """Compute the weighted loss of each labelled row.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_outputs)
            A model's scores for all rows.

        Returns
        -------
        ndarray
            The terms whose mean is `loss`.
        """
        is_labelled = self.is_labelled
        losses = self.objective.row_losses(scores[is_labelled], self.targets[is_labelled])
        weights = self.weights[is_labelled]
        return np.asarray(losses * weights / weights.mean())

    # Population constraints.

    def totals(self, constraint: PopulationConstraint, schema: Schema) -> Totals:
        """Express a population constraint as a limit on outputs for these rows.

        Parameters
        ----------
        constraint : PopulationConstraint
            One of the estimator's `constraints_`, such as DIDI.
        schema : Schema
            The estimator's `schema_`.

        Returns
        -------
        Totals
            The rows' groups and the limit on their means, on the scale of the targets.
        """
        return self.totals_in_users_units(constraint, schema).on_targets(self.units)

    def totals_in_users_units(self, constraint: PopulationConstraint, schema: Schema) -> Totals:
        """Express a population constraint as a limit on predictions for these rows.

        Parameters
        ----------
        constraint : PopulationConstraint
            One of the estimator's `constraints_`, such as DIDI.
        schema : Schema
            The estimator's `schema_`.

        Returns
        -------
        Totals
            The rows' groups and the limit on their means, in the labels' units.
        """
        rows, schema = self.with_protected(schema)
        labels = self.units.of_user(self.per_class(self.targets))
        return constraint.compile_weighted(rows, schema, labels, self.weights)

    def with_protected(self, schema: Schema) -> tuple[Array, Schema]:
        """Give the rows as a population constraint reads them.

        Parameters
        ----------
        schema : Schema
            The estimator's `schema_`.

        Returns
        -------
        rows : ndarray
            The unfilled rows, followed by any protected columns.
        schema : Schema
            That of all those columns.
        """
        rows = self.unfilled  # a filled gap would join the median's group
        if self.protected is not None:
            rows = np.column_stack([rows, self.protected])
        return rows, schema.beside(self.protected_schema)

    def measure(self, constraint: PopulationConstraint, totals: Totals, outputs: Array) -> tuple[str, float, float]:
        """Measure a population constraint, as an audit would.

        Parameters
        ----------
        constraint : PopulationConstraint
            One of the estimator's `constraints_`, such as DIDI.
        totals : Totals
            What `totals_in_users_units` gives for it.
        outputs : ndarray of shape (n_rows, n_outputs)
            A model's outputs for all rows.

        Returns
        -------
        name : str
            The name of the constraint's figure.
        value : float
            The figure.
        excess : float
            How far it is over the bound.
        """
        counted = self.per_class(outputs, rounded=constraint.on_classes)
        labels = self.per_class(self.targets)
        return constraint.measure(totals, self.units.of_user(counted), self.units.of_user(labels))


def require_one_output(data: TrainingData, model: str) -> None:
    if data.objective.n_outputs > 1:
        raise UnsupportedError(
            f"Only binary classification is supported by {model}, but the target has {data.n_classes} classes. "
            "Merge them into two, or use Moving Targets or SBR."
        )
