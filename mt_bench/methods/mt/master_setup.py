"""From training data and constraints to the rows, labels and weights of the master problem."""

from dataclasses import dataclass, replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, PopulationConstraint, Sampling
from mt_bench.constraints.augmentation import Augmented, augment, link_all_pairs, random_rows
from mt_bench.constraints.base import Totals
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.constraints.limits import output_range
from mt_bench.constraints.rules.compiled import CompiledRule, Miss
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.master.problem import FeasibleSet, Term
from mt_bench.training.rules import compiled_rules

_SHARE_SLACK = 1e-4


@dataclass(frozen=True)
class AugmentedData:
    """The real rows, then the random ones, then the probes of both. A probe's anchor is the row that it copies."""

    data: TrainingData
    augmented: Augmented
    populations: list[tuple[PopulationConstraint, Totals]]  # in the user's units
    names: tuple[str, ...]  # of all constraints, for messages
    rules: tuple[CompiledRule, ...]  # on the scale of the targets
    output_range: tuple[float, float]  # what the link and any Bounded leave a prediction, on that scale too

    @classmethod
    def build(
        cls,
        data: TrainingData,
        schema: Schema,
        constraints: list[Constraint],
        rng: np.random.Generator,
        *,
        n_copies: int,
        n_random_rows: int,
        pairs: str,
        keeps_states: bool = False,
    ) -> "AugmentedData":
        """With `keeps_states`, gaps and codes stay in the rows. Otherwise they are filled."""
        shapes = shape_constraints(constraints)
        real_rows = data.unfilled if keeps_states else data.rows
        extra_rows = random_rows(real_rows, schema, shapes, n_random_rows if shapes else 0, rng)
        anchors = np.concatenate([real_rows, extra_rows])
        sampling = Sampling(n_copies, "ground" if pairs == "ground" else "neighbours", rng, units=data.units)
        augmented = augment(anchors, schema, shapes, sampling, apart=keeps_states)
        if pairs == "all":
            augmented = link_all_pairs(augmented, schema, shapes)
        populations = [
            (constraint, data.totals_in_users_units(constraint, schema))
            for constraint in population_constraints(constraints)
        ]
        names = tuple(map(str, constraints))
        rules = compiled_rules(constraints, data)
        return cls(data, augmented, populations, names, rules, _range_on_targets(constraints, data))

    @property
    def feasible_set(self) -> FeasibleSet:
        totals = tuple(totals.on_targets(self.data.units) for _, totals in self.populations)
        return FeasibleSet(
            self.augmented.inequalities,
            totals,
            self.data.n_classes,
            self.names,
            self.augmented.limits,
            rules=self.rules,
            z_range=self.output_range,
        )

    def as_predicted(self, outputs: Array) -> Array:
        """The real rows' outputs, clipped as the model's predictions will be."""
        return np.clip(outputs[: len(self.data)], *self.output_range)

    def population_measures(self, outputs: Array) -> list[tuple[str, float, float]]:
        """The name, the value and the excess of each population constraint."""
        predicted = self.as_predicted(outputs)
        return [self.data.measure(constraint, totals, predicted) for constraint, totals in self.populations]

    def rule_misses(self, outputs: Array) -> list[Miss]:
        return [rule.measure(self.as_predicted(outputs)[:, 0]) for rule in self.rules]

    @property
    def has_probes(self) -> bool:
        return bool(self.augmented.inequalities.shape[0])

    @property
    def is_labelled(self) -> Array:
        return np.pad(self.data.is_labelled, (0, self._n_added))

    @property
    def _n_added(self) -> int:
        return len(self.augmented.rows) - len(self.data)

    def row_weights(self, unlabelled_factor: float = 1.0) -> Array:
        """Sample weights, which probes inherit from their anchor, with unlabelled rows scaled."""
        anchor_weights = np.pad(self.data.weights, (0, self._n_added), constant_values=1.0)
        factors = np.where(self.is_labelled, 1.0, unlabelled_factor)
        return np.asarray(anchor_weights[self.augmented.anchor] * factors)

    def labels(self) -> Term:
        """L(z, y): the mean over labelled rows. Other rows show their anchor's label, or the mean label."""
        labelled = self.data.labelled()
        mean_label = np.average(labelled.targets, axis=0, weights=labelled.weights)
        labels = np.pad(self.data.targets, [(0, self._n_added), (0, 0)], constant_values=np.nan)
        labels = np.where(np.isnan(labels), mean_label, labels)
        weights = self.row_weights(unlabelled_factor=0.0)
        return Term(labels[self.augmented.anchor], weights / weights.sum())

    def prediction_weights(self, omega: float, weighting: str) -> Array:
        """The weights of L(z, p): one pooled mean, or the labelled mean plus ω times the unlabelled mean."""
        weights = self.row_weights(omega)
        is_labelled = self.is_labelled
        if weighting == "pooled" or is_labelled.all():
            return np.asarray(weights / weights.sum())
        if_labelled = weights / weights[is_labelled].sum()
        if_unlabelled = omega * weights / weights[~is_labelled].sum()
        return np.where(is_labelled, if_labelled, if_unlabelled)

    def class_shares(self) -> Totals:
        """A limit that keeps each class's mean target, over the labelled rows, at its share of the labels."""
        data = self.data
        _, groups = np.unique(~data.is_labelled, return_inverse=True)  # the labelled rows are group 0
        of_labelled = np.eye(1, groups.max() + 1)
        weights = data.weights / data.weights.mean()
        totals = Totals("the classes' shares", groups, of_labelled, _SHARE_SLACK, summed=False, weights=weights)
        return replace(totals, offset=-totals.means(data.per_class(np.nan_to_num(data.targets))))


def _range_on_targets(constraints: list[Constraint], data: TrainingData) -> tuple[float, float]:
    low, high = output_range(constraints)
    if data.objective.has_log_link:
        low = max(low, 0.0)
    units = data.units
    return (low - units.origin) / units.unit, (high - units.origin) / units.unit
