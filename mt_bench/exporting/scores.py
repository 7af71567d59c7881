"""A model's scores in ONNX, as the sum of its terms.

A kind of model gets its export from one line in `MODEL_EXPORTS` or in `FUNCTION_EXPORTS`, at the end of this file.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mt_bench.errors import UnsupportedError
from mt_bench.exporting.columns import Columns
from mt_bench.exporting.functions import export_dense, export_lookup, export_trees
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.inputs import Inputs, encode
from mt_bench.exporting.rare_states import export_shrunk
from mt_bench.exporting.shaped import export_shaped
from mt_bench.exporting.slopes import export_slope_limited
from mt_bench.models.base import Constant, Encoded, Filled, Stacked
from mt_bench.models.dense import Networks
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.shaped import Shaped
from mt_bench.models.shrunk import Shrunk
from mt_bench.models.sloped import SlopeLimited
from mt_bench.models.sums import TREE_KINDS, terms_of, together
from mt_bench.models.trees import Trees
from mt_bench.models.uncrossed import Uncrossed
from mt_bench.schema.encoder import Encoder
from mt_bench.schema.native import NativeEncoder

DISTIL = (
    "Teach it to a network that can be exported: "
    "mt-bench fit ... --method mt-distilled --set mt-distilled.teacher=MODEL.mtb"
)
_NO_FORM = f"The export has no form for this kind of model. {DISTIL}"


def export_scores(graph: Graph, columns: Columns, model: Any) -> Value:
    """A line of scores for each output of a model of rows."""
    terms: list[Value] = []
    for weight, member in terms_of(model):
        kind = type(member)
        # A constant is a single column, which needs an earlier term to spread it over the rows.
        if kind not in MODEL_EXPORTS or (kind is Constant and not terms):
            raise UnsupportedError(_NO_FORM)
        terms += MODEL_EXPORTS[kind](graph, columns, member, weight)
    return terms[0] if len(terms) == 1 else graph.Sum(*terms)


def _export_constant(graph: Graph, columns: Columns, model: Constant, weight: float) -> list[Value]:
    return [graph.Mul(model.scores[:, None], weight)]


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


def _export_encoded(graph: Graph, columns: Columns, model: Encoded, weight: float) -> list[Value]:
    encoder: Any = model.encoder
    if type(encoder) not in (Encoder, NativeEncoder):
        raise UnsupportedError(_NO_FORM)
    return _export_function(graph, encode(graph, columns, encoder), model.function, weight)


def _export_function(graph: Graph, inputs: Inputs, whole: Any, weight: float) -> list[Value]:
    """All trees among the function's terms become one operator."""
    terms = []
    trees = []
    for share, function in terms_of(whole, weight):
        kind = type(function)
        has_several_values_per_leaf = kind is Trees and function.values.shape[1] > 1
        if kind in TREE_KINDS and not has_several_values_per_leaf:
            trees.append((share, function))
        elif kind in FUNCTION_EXPORTS:
            terms += FUNCTION_EXPORTS[kind](graph, inputs, function, share)
        else:
            raise UnsupportedError(f"The export has no form for this model's learner. {DISTIL}")
    if trees:
        terms.append(export_trees(graph, inputs, together(trees, len(inputs.may_be_gap))))
    return terms


# Both tables are looked up by the exact class, since a subclass may predict in another way.
# Each function returns terms that add up to `weight` times the scores.

# Models of rows: export(graph, columns, model, weight).
MODEL_EXPORTS: dict[type, Callable[[Graph, Columns, Any, float], list[Value]]] = {
    Constant: _export_constant,
    Encoded: _export_encoded,
    Filled: _export_filled,
    Shrunk: partial(export_shrunk, export_inner=export_scores),
    SlopeLimited: partial(export_slope_limited, export_inner=export_scores),
    Stacked: _export_stacked,
    Uncrossed: _export_uncrossed,
}

# Functions of encoded inputs, inside an `Encoded`: export(graph, inputs, function, weight).
FUNCTION_EXPORTS: dict[type, Callable[[Graph, Inputs, Any, float], list[Value]]] = {
    LookupNetworks: export_lookup,
    Networks: export_dense,
    Shaped: partial(export_shaped, export_inner=_export_function),
}
