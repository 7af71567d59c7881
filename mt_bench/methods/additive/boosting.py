"""Learning the scores of tables with symmetric trees.

Each table has inputs of its own, and a tree reads those of one table only. So the trees of a table add up to its
scores, and keep their signs in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.methods.additive.axes import Axis
from mt_bench.methods.symmetric_trees.binning import binning_of, shared_features
from mt_bench.methods.symmetric_trees.trainer import TreeOptions, TreeTrainer
from mt_bench.models.symmetric import SymmetricTrees
from mt_bench.schema.columns import Column, Schema
from mt_bench.schema.native import NativeEncoder
from mt_bench.training.folds import FoldProblem
from mt_bench.training.lockstep import StoppingSchedule, train_together
from mt_bench.training.shaping.groups import Groups

# Much noise spreads the splits over neighbouring edges and correlated columns, which smooths the scores.
_FOR_FEW_ROWS = TreeOptions(depth=2, learning_rate=0.15, fade=0.4, l2=10.0, noise=4.0, row_share=0.7)
_FOR_MANY_ROWS = _FOR_FEW_ROWS._replace(depth=3, learning_rate=0.25)
_MANY_ROWS = 2000
_SCHEDULE = StoppingSchedule(most_steps=3000, stride=0.1, patience=0.25)

Axes = tuple[Axis, ...]  # of one table


@dataclass(frozen=True)
class Boosted:
    """Each fold's baseline, and for each table its scores with the folds as the first axis."""

    baselines: Array
    tables: list[Array]
    out_of_fold_scores: Array


class _Input(NamedTuple):
    """What the trees see of one axis of a table."""

    table: int
    axis: int
    of_bins: Array  # its value in each bin
    sign: int
    is_category: bool


def boost_tables(problem: FoldProblem, all_axes: Sequence[Axes]) -> Boosted:
    inputs = [each for number, axes in enumerate(all_axes) for each in _inputs_of(number, axes)]
    on_inputs = _on_inputs(problem, all_axes, inputs)
    shared = shared_features(on_inputs, np.random.default_rng(problem.seed))
    bins = binning_of(shared)(on_inputs.inputs)
    options = _FOR_FEW_ROWS if len(problem.data) < _MANY_ROWS else _FOR_MANY_ROWS
    trainers = [TreeTrainer(options, on_inputs, fold, shared, bins) for fold in range(len(problem.folds))]
    best = train_together(trainers, problem.validation, _SCHEDULE, problem.budget, lambda best, latest: None)

    tables = [
        np.array([_read_table(trees, number, axes, inputs) for trees in best.members])
        for number, axes in enumerate(all_axes)
    ]
    return Boosted(np.array([trees.baseline for trees in best.members]), tables, best.scores)


def _inputs_of(table: int, axes: Axes) -> list[_Input]:
    """For each axis, an input for each stretch of its line that has one sign, and one for the bins apart."""
    inputs = []
    for number, axis in enumerate(axes):
        bins = np.arange(axis.count)
        if axis.n_in_line > 1:
            places = np.where(bins < axis.n_in_line, bins, axis.usual_bin)
            starts = [0, *(np.flatnonzero(np.diff(axis.signs)) + 1)]
            for start, stop in zip(starts, [*starts[1:], len(axis.signs)], strict=True):
                inputs.append(_Input(table, number, places.clip(start, stop), axis.signs[start], is_category=False))
        if axis.count > axis.n_in_line or axis.n_in_line == 1:
            inputs.append(_Input(table, number, (bins - axis.n_in_line + 1).clip(min=0), sign=0, is_category=True))
    return inputs


def _on_inputs(problem: FoldProblem, all_axes: Sequence[Axes], inputs: list[_Input]) -> FoldProblem:
    """The same rows and folds, with these inputs in the place of the columns."""
    schema = problem.encoder.schema
    row_bins = [[axis.of_rows(schema, problem.data.unfilled) for axis in axes] for axes in all_axes]
    values = np.column_stack([each.of_bins[row_bins[each.table][each.axis]] for each in inputs])
    columns = [
        Column(number, "category" if each.is_category else "number", 0, each.of_bins.max(), 0, 0, 1, whole=True)
        for number, each in enumerate(inputs)
    ]
    is_in_table = np.array([each.table for each in inputs])[:, None] == np.arange(len(all_axes))
    return replace(
        problem,
        encoder=NativeEncoder(Schema(tuple(columns)), orders=(), states=(), marked=()),
        inputs=values.astype(float),
        signs=np.array([each.sign for each in inputs]),
        groups=Groups(is_in_table, functions=is_in_table[:0], n_declared=len(all_axes)),
    )


def _read_table(trees: SymmetricTrees, table: int, axes: Axes, inputs: list[_Input]) -> Array:
    """The sum of one table's trees, in each of its cells."""
    table_of_input = np.array([each.table for each in inputs])
    is_own = table_of_input[trees.binning.sources[trees.features[:, 0]]] == table
    own_trees = SymmetricTrees(
        trees.binning, trees.features[is_own], trees.thresholds[is_own], trees.values[is_own], baseline=0.0
    )
    shape = [axis.count for axis in axes]
    cells = np.indices(shape).reshape(len(axes), -1)
    values = np.zeros((cells.shape[1], len(inputs)))
    for position in np.flatnonzero(table_of_input == table):
        values[:, position] = inputs[position].of_bins[cells[inputs[position].axis]]
    return own_trees.predict(values).reshape(shape)
