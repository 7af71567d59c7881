"""A model's scores in ONNX, as the sum of its terms.

A kind of model gets its export from one line in `MODEL_EXPORTS` or in `FUNCTION_EXPORTS`, at the end of this file.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mt_bench.errors import UnsupportedError
from mt_bench.exporting.additive import export_additive
from mt_bench.exporting.columns import Columns
from mt_bench.exporting.functions import constant, export_dense, export_trees
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.inputs import Inputs, encode
from mt_bench.exporting.lookup import export_lookup
from mt_bench.exporting.rare_states import export_shrunk
from mt_bench.exporting.shaped import export_shaped
from mt_bench.exporting.slopes import export_slope_limited
from mt_bench.exporting.symmetric import export_symmetric
from mt_bench.models.additive import AdditiveTables
from mt_bench.models.base import Constant, Encoded, Filled, Stacked
from mt_bench.models.dense import Networks
from mt_bench.models.learner import Learner, Shares
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.offset import WithOffset
from mt_bench.models.shaped import Shaped
from mt_bench.models.shrunk import Shrunk
from mt_bench.models.sloped import SlopeLimited
from mt_bench.models.sums import TREE_KINDS, terms_of, together
from mt_bench.models.symmetric import SymmetricTrees
from mt_bench.models.trees import Trees
from mt_bench.models.uncrossed import Uncrossed
from mt_bench.objectives import SquaredError
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoder import Encoder
from mt_bench.schema.native import NativeEncoder

DISTIL = (
    "Teach it to a network that can be exported: "
    "mt-bench fit ... --method mt-distilled --set mt-distilled.teacher=MODEL.mtb"
)
_NO_FORM = f"The export has no form for this kind of model. {DISTIL}"
_NO_FORM_OF_LEARNER = f"The export has no form for this model's learner. {DISTIL}"


def export_scores(graph: Graph, columns: Columns, model: Any) -> Value:
    """A line of scores for each output of a model of rows."""
    terms: list[Value] = []
    for weight, member in terms_of(model):
        kind = type(member)
        if kind not in MODEL_EXPORTS:
            raise UnsupportedError(_NO_FORM)
        terms += MODEL_EXPORTS[kind](graph, columns, member, weight)
    return terms[0] if len(terms) == 1 else graph.Sum(*terms)


def _export_constant(graph: Graph, columns: Columns, model: Constant, weight: float) -> list[Value]:
    return [constant(graph, columns.any_line(graph), weight * model.scores)]


def _export_filled(graph: Graph, columns: Columns, model: Filled, weight: float) -> list[Value]:
    scores = export_scores(graph, replace(columns, fills=True), model.model)
    return [graph.Mul(scores, weight)]


def _export_stacked(graph: Graph, columns: Columns, model: Stacked, weight: float) -> list[Value]:
    scores = graph.stacked([export_scores(graph, columns, member) for member in model.members])
    return [scores if weight == 1 else graph.Mul(scores, weight)]


def _export_uncrossed(graph: Graph, columns: Columns, model: Uncrossed, weight: float) -> list[Value]:
    scores = export_scores(graph, columns, model.model)
    usual_row = np.array([[column.fill for column in columns.schema.columns]], float)
    n_levels = model.predict(usual_row).shape[1]
    if model.curvature > 0:
        levels = [graph.ReduceMax(graph.lines(scores, 0, level + 1), [0]) for level in range(n_levels)]
    else:
        levels = [graph.ReduceMin(graph.lines(scores, level, n_levels), [0]) for level in range(n_levels)]
    return [graph.Mul(graph.stacked(levels), weight)]


def _export_with_offset(graph: Graph, columns: Columns, model: WithOffset, weight: float) -> list[Value]:
    n_others = len(columns.positions) - 1  # the offset is the last line of the numbers
    offsets = graph.lines(columns.numbers, n_others, n_others + 1)
    others = replace(
        columns,
        schema=Schema(columns.schema.columns[:-1]),
        positions=columns.positions[:-1],
        numbers=graph.lines(columns.numbers, 0, n_others),
        is_off_scale=graph.lines(columns.is_off_scale, 0, n_others),
    )
    shifts = graph.Div(graph.Sub(offsets, model.offset.column.mean), model.offset.unit)
    return [graph.Mul(graph.Add(export_scores(graph, others, model.model), shifts), weight)]


def _export_encoded(graph: Graph, columns: Columns, model: Encoded, weight: float) -> list[Value]:
    encoder: Any = model.encoder
    if type(encoder) not in (Encoder, NativeEncoder):
        raise UnsupportedError(_NO_FORM)
    return _export_function(graph, encode(graph, columns, encoder), model.function, weight)


def _export_function(graph: Graph, inputs: Inputs, whole: Any, weight: float) -> list[Value]:
    """All trees that have to be walked become one operator."""
    terms = []
    trees = []
    for share, function in terms_of(whole, weight):
        kind = type(function)
        has_several_values_per_leaf = kind is Trees and function.values.shape[1] > 1
        if kind is SymmetricTrees and graph.looks_up_tables:
            terms += export_symmetric(graph, inputs, function, share)
        elif kind in TREE_KINDS and not has_several_values_per_leaf:
            trees.append((share, function))
        elif kind in FUNCTION_EXPORTS:
            terms += FUNCTION_EXPORTS[kind](graph, inputs, function, share)
        else:
            raise UnsupportedError(_NO_FORM_OF_LEARNER)
    if trees:
        terms.append(export_trees(graph, inputs, together(trees, len(inputs.may_be_gap))))
    return terms


def _export_learner(graph: Graph, inputs: Inputs, model: Learner, weight: float) -> list[Value]:
    """A copy of a scikit-learn learner, where what it computes before its link is the model's scores."""
    learner = model.learner
    if type(model.objective) is SquaredError and not model.in_labels:
        return _export_function(graph, inputs, learner, weight)
    knows_all_classes = model.classes is not None and len(model.classes) == max(model.objective.n_outputs, 2)
    if type(learner) is Shares and learner.link == model.objective and knows_all_classes:
        return _export_function(graph, inputs, learner.function, weight)
    raise UnsupportedError(_NO_FORM_OF_LEARNER)


# Both tables are looked up by the exact class, since a subclass may predict in another way.
# Each function returns terms that add up to `weight` times the scores.

# Models of rows: export(graph, columns, model, weight).
MODEL_EXPORTS: dict[type, Callable[[Graph, Columns, Any, float], list[Value]]] = {
    AdditiveTables: export_additive,
    Constant: _export_constant,
    Encoded: _export_encoded,
    Filled: _export_filled,
    Shrunk: partial(export_shrunk, export_inner=export_scores),
    SlopeLimited: partial(export_slope_limited, export_inner=export_scores),
    Stacked: _export_stacked,
    Uncrossed: _export_uncrossed,
    WithOffset: _export_with_offset,
}

# Functions of encoded inputs, inside an `Encoded`: export(graph, inputs, function, weight).
FUNCTION_EXPORTS: dict[type, Callable[[Graph, Inputs, Any, float], list[Value]]] = {
    Learner: _export_learner,
    LookupNetworks: export_lookup,
    Networks: export_dense,
    Shaped: partial(export_shaped, export_inner=_export_function),
}
