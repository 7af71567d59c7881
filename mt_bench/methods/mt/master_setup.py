"""From training data and constraints to the rows, labels and weights of the master problem."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, PopulationConstraint, Sampling
from mt_bench.constraints.augmentation import Augmented, augment, link_all_pairs, random_rows
from mt_bench.constraints.base import Totals
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.master.problem import FeasibleSet, Term

FEASIBLE = 1e-6  # in standardised labels or probabilities


@dataclass(frozen=True)
class AugmentedData:
    """The real rows, then the random ones, then the probes of both."""

    data: TrainingData
    augmented: Augmented
    populations: list[tuple[PopulationConstraint, Totals]]  # in the user's units
    names: tuple[str, ...]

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
        apart: bool = False,
    ) -> "AugmentedData":
        """With `apart`, gaps and codes stay in the rows, as states of their own."""
        shapes, rows = shape_constraints(constraints), data.unfilled if apart else data.rows
        anchors = np.concatenate([rows, random_rows(rows, schema, shapes, n_random_rows * bool(shapes), rng)])
        sampling = Sampling(n_copies, "ground" if pairs == "ground" else "neighbours", rng, units=data.units)
        augmented = augment(anchors, schema, shapes, sampling, apart=apart)
        if pairs == "all":
            augmented = link_all_pairs(augmented, schema, shapes)
        populations = [(c, data.totals_in_users_units(c, schema)) for c in population_constraints(constraints)]
        return cls(data, augmented, populations, tuple(map(str, constraints)))

    @property
    def feasible_set(self) -> FeasibleSet:
        totals = tuple(totals.on_targets(self.data.units) for _, totals in self.populations)
        return FeasibleSet(self.augmented.inequalities, totals, self.data.n_classes, self.names, self.augmented.limits)

    @property
    def is_labelled(self) -> Array:
        return np.pad(self.data.is_labelled, (0, len(self.augmented.rows) - len(self.data)))

    def row_weights(self, unlabelled_factor: float = 1.0) -> Array:
        """Sample weights, which probes inherit from their anchor, with unlabelled rows scaled."""
        own = np.pad(self.data.weights, (0, len(self.augmented.rows) - len(self.data)), constant_values=1.0)
        return np.asarray(own[self.augmented.anchor] * np.where(self.is_labelled, 1.0, unlabelled_factor))

    def labels(self) -> Term:
        """L(z, y): the mean over labelled rows. Other rows show their anchor's label, or the mean label."""
        weights, labelled = self.row_weights(0.0), self.data.labelled()
        known = np.pad(self.data.targets, [(0, len(weights) - len(self.data)), (0, 0)], constant_values=np.nan)
        mean = np.average(labelled.targets, axis=0, weights=labelled.weights)
        return Term(np.where(np.isnan(known), mean, known)[self.augmented.anchor], weights / weights.sum())

    def prediction_weights(self, omega: float, weighting: str) -> Array:
        """The weights of L(z, p): one pooled mean, or the labelled mean plus ω times the unlabelled mean."""
        weights, labelled = self.row_weights(omega), self.is_labelled
        if weighting == "pooled" or labelled.all():
            return np.asarray(weights / weights.sum())
        return np.where(labelled, weights / weights[labelled].sum(), omega * weights / weights[~labelled].sum())

    def learner_bias(self, outputs: Array, targets: Array) -> list[Array]:
        """For each population constraint, how far the learner's group means lie from those that it was taught."""
        data, biases = self.data, []
        for constraint, totals in self.populations:
            counted = data.per_class(outputs[: len(data)], rounded=constraint.on_classes)
            bias = totals.means(counted - data.per_class(targets[: len(data)]))
            # Class shares cannot make up for more than this, and the master step would become infeasible.
            biases.append(bias / max(1.0, 2 * data.n_classes * float(np.abs(bias).max())))
        return biases

    def population_excess(self, outputs: Array) -> dict[str, float]:
        """The population constraints' figures on the real rows, with their summed `excess`."""
        figures = {"excess": 0.0}
        for constraint, totals in self.populations:
            name, value, excess = self.data.measure(constraint, totals, outputs[: len(self.data)])
            figures |= {name: max(value, figures.get(name, 0.0)), "excess": figures["excess"] + excess}
        return figures
