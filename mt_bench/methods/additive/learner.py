"""The fold learner of `additive`: boost fine bins, add a few pairs, and merge the bins into short tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.methods.additive.axes import Axis, fine_axes
from mt_bench.methods.additive.boosting import Axes, Boosted, boost_tables
from mt_bench.methods.additive.merging import even_bins, is_worth_a_table, mean_scores, merged_bins
from mt_bench.methods.additive.pairs import Pair, Residuals, best_pairs, declared_pairs, main_effect, pairs_of_strongest
from mt_bench.models.additive import AdditiveTables, Table
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit

_MOST_BINS_IN_A_PAIR = 12  # along each column
_USUAL_MIN_ROWS = 30
_LEAST_GAIN_OF_A_BIN = 1e-4  # of the loss
_LEAST_NOISES_OF_A_BIN = 0.08  # of what a needless score would gain. It is low, as the scores are shrunk already
_LEAST_GAIN_OF_PAIRS = 0.003  # of the loss
_PRIOR_SPREAD = 0.8  # of the score of a gap or a code, to which a rare one is shrunk


class TableOptions(NamedTuple):
    """The estimator's options of these names."""

    max_bins: int
    min_rows: int | None
    max_pairs: int


@dataclass(frozen=True)
class _Layout:
    """The fine axis of each column, the numbers of its merged bins in a pair, and the pairs."""

    axes: list[Axis]
    pair_bins: list[Array] = field(default_factory=list)
    pairs: Sequence[Pair] = ()

    def pair_axis(self, position: int) -> Axis:
        return self.axes[position].merged(self.pair_bins[position])

    @property
    def all_axes(self) -> list[Axes]:
        """Those of each table: first the columns' own, and then the pairs'."""
        return [(axis,) for axis in self.axes] + [tuple(map(self.pair_axis, pair)) for pair in self.pairs]


@dataclass
class TableLearner:
    """Its first fit settles the bins and the pairs. Later fits keep them, so that a mix of fits is as short as one."""

    options: TableOptions
    constraints: Sequence[Constraint]
    _layout: _Layout | None = None
    _merged_bins: list[Array] = field(default_factory=list)

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        if self._layout is None:
            self._layout, boosted = self._choose_layout(problem)
        else:
            boosted = boost_tables(problem, self._layout.all_axes)
        residuals = Residuals.of(problem.validation, boosted.out_of_fold_scores)
        masses = _masses(problem, self._layout.axes, residuals)
        tables = _with_main_effects_moved(self._layout, boosted.tables)
        for position, axis in enumerate(self._layout.axes):
            tables[position] = _with_rare_states_shrunk(axis, tables[position], masses[position], residuals.noise)
        if not self._merged_bins:
            self._merged_bins = self._choose_bins(problem, self._layout.axes, tables, masses, residuals)

        all_axes = self._layout.all_axes
        for position, new_bins in enumerate(self._merged_bins):
            all_axes[position] = (self._layout.axes[position].merged(new_bins),)
            tables[position] = mean_scores(tables[position], masses[position], new_bins)
        fit = _as_fit(problem, all_axes, boosted.baselines, tables)
        on_step(fit, {"n_pairs": len(self._layout.pairs), "held_out_loss": problem.validation.loss(fit.scores)})
        return fit

    def _min_rows(self, problem: FoldProblem) -> int:
        return self.options.min_rows or min(_USUAL_MIN_ROWS, math.ceil(len(problem.data) / 50))

    def _choose_layout(self, problem: FoldProblem) -> tuple[_Layout, Boosted]:
        schema = problem.encoder.schema
        min_rows = self._min_rows(problem)
        axes = fine_axes(problem.data, schema, problem.encoder.states, self.constraints, min_rows)
        plain = _Layout(axes)
        without_pairs = boost_tables(problem, plain.all_axes)

        effects = [table.mean(axis=0) for table in without_pairs.tables]
        affordable_bins = max(round(len(problem.data) ** (1 / 3) / 2), 2)
        most_bins = min(self.options.max_bins, _MOST_BINS_IN_A_PAIR, affordable_bins)
        pair_bins = [even_bins(axis, effect, most_bins, min_rows) for axis, effect in zip(axes, effects, strict=True)]
        paired = _Layout(axes, pair_bins)
        declared = declared_pairs(self.constraints, schema)
        takes_all_declared = declared is not None and len(declared) <= self.options.max_pairs
        pairs = declared if takes_all_declared else self._promising_pairs(problem, paired, without_pairs, declared)
        if not pairs:
            return plain, without_pairs

        paired = replace(paired, pairs=pairs)
        with_pairs = boost_tables(problem, paired.all_axes)
        loss_with, loss_without = (
            problem.validation.loss(fit.out_of_fold_scores) for fit in (with_pairs, without_pairs)
        )
        if takes_all_declared or loss_with < (1 - _LEAST_GAIN_OF_PAIRS) * loss_without:
            return paired, with_pairs
        return plain, without_pairs

    def _promising_pairs(
        self, problem: FoldProblem, layout: _Layout, without_pairs: Boosted, declared: list[Pair] | None
    ) -> list[Pair]:
        candidates = declared
        if candidates is None:
            effects = zip(layout.axes, without_pairs.tables, strict=True)
            strengths = [np.cov(table.mean(axis=0), aweights=axis.weights, ddof=0) for axis, table in effects]
            candidates = pairs_of_strongest(np.array(strengths))
        axes = [layout.pair_axis(position) for position in range(len(layout.axes))]
        row_bins = [axis.of_rows(problem.encoder.schema, problem.validation.unfilled) for axis in axes]
        residuals = Residuals.of(problem.validation, without_pairs.out_of_fold_scores)
        return best_pairs(candidates, axes, row_bins, residuals, self.options.max_pairs)

    def _choose_bins(
        self, problem: FoldProblem, axes: list[Axis], tables: list[Array], masses: list[Array], residuals: Residuals
    ) -> list[Array]:
        """A bin must earn its line on the card."""
        loss = residuals.loss * len(problem.data) / len(problem.validation)
        price = 2 * max(_LEAST_GAIN_OF_A_BIN * loss, _LEAST_NOISES_OF_A_BIN * residuals.noise)  # in squared errors
        new_bins = []
        for axis, table, mass in zip(axes, tables[: len(axes)], masses, strict=True):
            scores = table.mean(axis=0)
            if is_worth_a_table(scores, mass, price):
                new_bins.append(merged_bins(axis, scores, mass, price, self.options.max_bins, self._min_rows(problem)))
            else:
                new_bins.append(np.zeros(axis.count, int))
        return new_bins


def _masses(problem: FoldProblem, axes: list[Axis], residuals: Residuals) -> list[Array]:
    """For each column, the curvature of the training rows' loss in each bin: how much its score matters."""
    factor = len(problem.data) / len(problem.validation)
    masses = []
    for axis in axes:
        bins = axis.of_rows(problem.encoder.schema, problem.validation.unfilled)
        masses.append(factor * np.bincount(bins, residuals.curvatures, axis.count))
    return masses


def _with_main_effects_moved(layout: _Layout, tables: list[Array]) -> list[Array]:
    """What one column of a pair explains alone moves to that column's own table, where a reader looks for it."""
    tables = [table.copy() for table in tables]
    for pair, by_fold in zip(layout.pairs, tables[len(layout.axes) :], strict=True):
        mean = by_fold.mean(axis=0)
        for position, other, scores, of_folds in ((*pair, mean, by_fold), (*pair[::-1], mean.T, by_fold.mT)):
            effect = main_effect(scores, layout.pair_axis(position), layout.pair_axis(other))
            scores -= effect[:, None]  # these two are views
            of_folds -= effect[:, None]
            tables[position] += effect[layout.pair_bins[position]]
    return tables


def _with_rare_states_shrunk(axis: Axis, by_fold: Array, masses: Array, noise: float) -> Array:
    """The trees follow a handful of gaps almost wholly. So each bin apart is drawn to the mean, by its evidence."""
    means = np.average(by_fold, axis=1, weights=axis.weights, keepdims=True)
    prior_mass = 2 * noise / _PRIOR_SPREAD**2
    is_state = np.arange(axis.count) >= (axis.count - 1 if axis.is_category else axis.n_in_line)
    trust = np.where(is_state, masses / (masses + prior_mass + 1e-12), 1.0)
    return np.asarray(means + trust * (by_fold - means))


def _as_fit(problem: FoldProblem, all_axes: list[Axes], baselines: Array, tables: list[Array]) -> OutOfFoldFit:
    """The model is the mean of the folds. A held-out row is scored by its own fold's tables."""

    def model_of(baseline: float, scores: list[Array]) -> AdditiveTables:
        kept = []
        for axes, table in zip(all_axes, scores, strict=True):
            mean = np.average(table, weights=math.prod(np.ix_(*(axis.weights for axis in axes))))
            baseline += mean
            table = table - mean
            for number, axis in enumerate(axes):  # merging and rounding can each leave a slight fall
                table = axis.in_order(table, number)
            if table.size > 1:
                kept.append(Table(tuple(axis.position for axis in axes), tuple(axis.bins for axis in axes), table))
        return AdditiveTables(problem.encoder.schema, problem.encoder.states, float(baseline), tuple(kept))

    out_of_fold_scores = []
    for fold, rows in enumerate(problem.validation_rows):
        member = model_of(baselines[fold], [table[fold] for table in tables])
        out_of_fold_scores.append(member.predict(problem.data.unfilled[rows]))
    model = model_of(baselines.mean(), [table.mean(axis=0) for table in tables])
    return OutOfFoldFit(model, problem.data.objective, np.concatenate(out_of_fold_scores))
