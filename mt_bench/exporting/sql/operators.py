"""ONNX's operators on arrays of SQL expressions and constants. Each function takes that operator's arguments."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx

from mt_bench._utils.arrays import Array
from mt_bench.exporting.functions import AMONG
from mt_bench.exporting.sql import expressions as sql
from mt_bench.exporting.sql.expressions import Sql
from mt_bench.exporting.sql.inputs import is_category

_REACH = 100.0  # of an exponent. PostgreSQL stops with an error where a result would round to 0


def _each(function: Callable[..., Any]) -> Callable[..., Array]:
    """Apply a function to each element, with broadcasting."""
    return lambda *arrays: np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _along(function: Callable[[Array], Any], values: Array, axis: int) -> Array:
    """Reduce each line of a matrix to one element."""
    reduced = np.array([function(line) for line in np.moveaxis(values, axis, -1)], object)
    return np.expand_dims(reduced, axis)


def _reduction(function: Callable[[Array], Any]) -> Callable[..., Array]:
    def reduced(values: Array, axes: Array, keepdims: int = 1) -> Array:
        result = _along(function, values, axes.item())
        return result if keepdims else result.squeeze(axes.item())

    return reduced


def _larger(left: Any, right: Any) -> Any:
    return sql.clip(left, low=right)


def _smaller(left: Any, right: Any) -> Any:
    return sql.clip(left, high=right)


def _exp(value: Any) -> Sql:
    return Sql("EXP({})", sql.clip(value, -_REACH, _REACH))


def _sigmoid(value: Any) -> Sql:
    return Sql("(1e0 / (1e0 + {}))", _exp(sql.multiply(value, -1.0)))


def _not(holds: Any) -> Any:
    return sql.condition("(({}) IS NOT TRUE)", holds) if isinstance(holds, Sql) else not holds


def _cast(values: Array, to: int) -> Array:
    """Of conditions, or of whole numbers to floats."""
    one = 1.0 if to == onnx.TensorProto.DOUBLE else 1
    return _each(lambda holds: sql.case([(holds, one)], 0 * one))(values)


def _matmul(left: Array, right: Array) -> Array:
    """Of two matrices, or of two stacks of them."""
    if left.ndim > 2:
        return np.stack([_matmul(*pair) for pair in zip(left, right, strict=True)])
    return np.array([[sql.add(map(sql.multiply, line, column)) for column in right.T] for line in left], object)


def _slice(values: Array, start: Array, stop: Array, axes: Array) -> Array:
    positions = np.arange(values.shape[axes.item()])
    return np.asarray(values.take(positions[start.item() : stop.item()], axes.item()))


def _gather(values: Array, indices: Array, axis: int = 0) -> Array:
    if not any(isinstance(index, Sql) for index in indices.flat):
        return np.asarray(values.take(indices.astype(int), axis), object)
    (index,) = indices  # of the one row
    if values.ndim == 1:
        return np.array([sql.pick(index, values.tolist())], object)
    return _along(lambda options: sql.pick(index, options.tolist()), values, axis)


def _label_encoder(cells: Array, **attributes: Any) -> Array:
    """Each category's position, or one past the last."""
    known = attributes.get("keys_strings") or attributes["keys_tensor"].tolist()
    other = attributes.get("default_int64", len(known))
    branches = [(is_category(cells.item(), [category], known), code) for code, category in enumerate(known)]
    return np.array([sql.case(branches, other)], object)


def _sorted(values: Array, count: Array, axis: int, largest: int) -> Array:
    """TopK of all the lines, from the smallest."""
    lines = list(values[:, 0])
    for end in range(len(lines) - 1, 0, -1):
        for place in range(end):
            pair = lines[place : place + 2]
            lines[place : place + 2] = _smaller(*pair), _larger(*pair)
    return np.array(lines, object)[:, None]


def _softmax(values: Array, axis: int) -> Array:
    highest = reduce(_larger, values[:, 0])
    powers = _each(lambda value: _exp(sql.subtract(value, highest)))(values)
    total = sql.add(powers.flat)
    return _each(lambda power: Sql("({} / {})", power, total))(powers)


def _argmax(values: Array, axis: int, keepdims: int) -> Array:
    highest = reduce(_larger, values[0])
    branches = [(sql.compare(value, ">=", highest), place) for place, value in enumerate(values[0])]
    return np.array([sql.case(branches[:-1], len(branches) - 1)], object)


def _tree_ensemble(inputs: Array, **trees: Any) -> Array:
    """Each tree is one flat CASE, with a branch for each leaf."""
    sets = iter(_membership_sets(trees["membership_values"]))
    set_of_node = {node: next(sets) for node in np.flatnonzero(trees["nodes_modes"] == AMONG).tolist()}

    def goes_left(node: int) -> Any:
        value = inputs[0, trees["nodes_featureids"][node]]
        if node in set_of_node:
            holds: Any = sql.is_among(value, set_of_node[node])
        else:
            holds = sql.compare(value, "<=", trees["nodes_splits"][node])
        if trees["nodes_missing_value_tracks_true"][node]:
            return sql.either(holds, sql.condition("{} IS NULL", value))
        return holds

    def leaves(node: int, is_leaf: bool, left_turns: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], int]]:
        """From left to right. So a turn to the right needs no test: the earlier branches have ruled out the left."""
        if is_leaf:
            yield left_turns, node
            return
        yield from leaves(trees["nodes_truenodeids"][node], trees["nodes_trueleafs"][node], (*left_turns, node))
        yield from leaves(trees["nodes_falsenodeids"][node], trees["nodes_falseleafs"][node], left_turns)

    terms: list[list[Any]] = [[] for _ in range(trees["n_targets"])]
    for root in trees["tree_roots"]:
        *tested, (_, last_leaf) = leaves(root, is_leaf=False, left_turns=())
        branches = [(_all_of(list(map(goes_left, turns))), trees["leaf_weights"][leaf]) for turns, leaf in tested]
        terms[trees["leaf_targetids"][last_leaf]].append(sql.case(branches, trees["leaf_weights"][last_leaf]))
    return np.array([[sql.add(of_output, gap="\n    ") for of_output in terms]], object)


def _all_of(conditions: list[Any]) -> Sql:
    return sql.condition(" AND ".join(["{}"] * len(conditions)), *conditions)


def _membership_sets(values: Array | None) -> list[list[int]]:
    if values is None:
        return []
    return [codes[:-1].astype(int).tolist() for codes in np.split(values, np.flatnonzero(np.isnan(values)) + 1)]


def _comparison(sign: str) -> Callable[..., Array]:
    return _each(lambda left, right: sql.compare(left, sign, right))


def _function(template: str) -> Callable[..., Array]:
    return _each(partial(Sql, template))


_sum = _each(lambda *terms: sql.add(terms))

OPERATORS: dict[str, Callable[..., Array]] = {
    # Arithmetic.
    "Abs": _function("ABS({})"),
    "Add": _sum,
    "Clip": _each(sql.clip),
    "Div": _function("({} / {})"),
    "Exp": _function("EXP({})"),
    "Gemm": lambda matrix, values, bias: _sum(_matmul(matrix, values), bias),
    "Log": _function("LN({})"),
    "MatMul": _matmul,
    "Max": _each(_larger),
    "Min": _each(_smaller),
    "Mul": _each(sql.multiply),
    "Relu": _each(lambda value: sql.clip(value, low=0.0)),
    "Round": _function("ROUND({})"),
    "Sigmoid": _each(_sigmoid),
    "Sign": _function("SIGN({})"),
    "Sub": _each(sql.subtract),
    "Sum": lambda *terms: np.array([sql.add(line) for line in np.hstack(np.broadcast_arrays(*terms))], object)[:, None],
    "Tanh": _each(lambda value: sql.add([sql.multiply(_sigmoid(sql.multiply(value, 2.0)), 2.0), -1.0])),
    # Conditions.
    "And": _each(sql.both),
    "Cast": _cast,
    "Equal": _comparison("="),
    "Greater": _comparison(">"),
    "GreaterOrEqual": _comparison(">="),
    "IsNaN": _each(partial(sql.condition, "{} IS NULL")),
    "Less": _comparison("<"),
    "LessOrEqual": _comparison("<="),
    "Not": _each(_not),
    "Or": _each(sql.either),
    "Where": _each(lambda holds, result, otherwise: sql.case([(holds, result)], otherwise)),
    # Whole lines.
    "ArgMax": _argmax,
    "ReduceMax": _reduction(partial(reduce, _larger)),
    "ReduceMin": _reduction(partial(reduce, _smaller)),
    "ReduceSum": _reduction(sql.add),
    "Softmax": _softmax,
    "TopK": _sorted,
    # Look-ups.
    "Gather": _gather,
    "LabelEncoder": _label_encoder,
    "TreeEnsemble": _tree_ensemble,
    # These only move elements.
    "Concat": lambda *arrays, axis: np.concatenate(arrays, axis),
    "Expand": lambda values, shape: values,  # over the one row
    "Reshape": lambda values, shape: values.reshape(shape.astype(int)),
    "Shape": lambda values, start=0: np.array(values.shape[start:], object),
    "Slice": _slice,
    "Transpose": np.transpose,
}
