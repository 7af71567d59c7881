"""Functions with basis functions, in ONNX."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.exporting.functions import export_trees
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.inputs import Inputs
from mt_bench.exporting.lookup import lookup_outputs
from mt_bench.models.basis import Basis
from mt_bench.models.coefficients import CoefficientNetworks, CoefficientTrees
from mt_bench.models.shaped import SUM_RESOLUTION, Shaped, Shaping
from mt_bench.models.sums import terms_of, together
from mt_bench.models.symmetric import SymmetricTrees


def export_shaped(
    graph: Graph, inputs: Inputs, shaped: Shaped, weight: float, export_inner: Callable[..., list[Value]]
) -> list[Value]:
    """`export_inner(graph, inputs, function, weight)` exports a function that has no linear basis."""
    shaping = shaped.shaping
    hidden = graph.Gather(inputs.values, shaping.hidden)
    numbers = graph.Where(graph.IsNaN(hidden), np.array(shaping.fills)[:, None], hidden)
    learner_inputs = _learner_inputs(graph, inputs, numbers, shaping)
    basis = shaping.linear
    if not basis:
        return export_inner(graph, learner_inputs, shaped.function, weight)

    lines = _unclipped(graph, numbers, basis, shaping.hidden)
    heights = _heights(graph, lines, basis)
    terms = [_tails(graph, lines, basis, weight * shaped.tail_slopes)]
    trees = []
    for share, term in terms_of(shaped.function, weight):
        if type(term) is CoefficientTrees:
            trees.append((share, term))
        else:
            terms += _coefficient_networks(graph, learner_inputs, heights, term, share)
    if trees:
        terms += _coefficient_trees(graph, learner_inputs, heights, trees)
    return terms


def _learner_inputs(graph: Graph, inputs: Inputs, numbers: Value, shaping: Shaping) -> Inputs:
    """As `Shaping.learner_inputs`."""
    is_hidden = np.isin(np.arange(len(inputs.may_be_gap)), shaping.hidden)
    blocks = [graph.Where(is_hidden[:, None], 0.0, inputs.values)]
    if shaping.derived:
        derived = _heights(graph, _unclipped(graph, numbers, shaping.derived, shaping.hidden), shaping.derived)
        if shaping.is_rounded.any():
            rounded = graph.Mul(graph.Round(graph.Div(derived, SUM_RESOLUTION)), SUM_RESOLUTION)
            derived = graph.Where(shaping.is_rounded[:, None], rounded, derived)
        blocks.append(derived)
    return Inputs(graph.stacked(blocks), np.pad(inputs.may_be_gap & ~is_hidden, (0, len(shaping.derived))))


def _unclipped(graph: Graph, numbers: Value, basis: Basis, hidden: tuple[int, ...]) -> Value:
    """A line for each ramp. `numbers` has one for each of the `hidden` columns."""
    signs = np.zeros((len(basis.ramps), len(hidden)))
    for ramp, number in basis.ramps.items():
        signs[number, [hidden.index(position) for position in ramp.axis.positions]] = ramp.axis.signs
    starts = np.array([[ramp.start] for ramp in basis.ramps])
    stops = np.array([[ramp.stop] for ramp in basis.ramps])
    return graph.Div(graph.Sub(graph.MatMul(signs, numbers), starts), stops - starts)


def _heights(graph: Graph, lines: Value, basis: Basis) -> Value:
    """Each function is a weighted sum of ramps, plus or minus the product of two: "any" of a and b is a + b - ab."""
    ramp_weights = np.zeros((len(basis), len(basis.ramps)))
    product_weights = np.zeros((len(basis), 1))
    for number, (function, members) in enumerate(zip(basis.functions, basis.members, strict=True)):
        by_combination = {"mean": (1 / len(members), 0), "all": (0, 1), "any": (1, -1)}
        ramp_weight, product_weights[number] = by_combination[function.combination]
        np.add.at(ramp_weights[number], members, ramp_weight)
    ramps = graph.Clip(lines, 0.0, 1.0)
    heights = graph.MatMul(ramp_weights, ramps)
    if not product_weights.any():
        return heights
    firsts = graph.Gather(ramps, [members[0] for members in basis.members])
    lasts = graph.Gather(ramps, [members[-1] for members in basis.members])
    return graph.Add(heights, graph.Mul(graph.Mul(firsts, lasts), product_weights))


def _tails(graph: Graph, lines: Value, basis: Basis, slopes: Array) -> Value:
    tails = np.array([[ramp.tail] for ramp in basis.ramps])
    above = graph.Relu(graph.Mul(graph.Sub(lines, (tails > 0).astype(float)), tails.astype(float)))
    return graph.MatMul(slopes[None] * tails.T, above)


def _coefficient_trees(
    graph: Graph, inputs: Inputs, heights: Value, terms: list[tuple[float, CoefficientTrees]]
) -> list[Value]:
    """One ensemble gives the level as its first output, and then each function's coefficient."""
    tables: list[Any] = [(share, trees.bottoms) for share, trees in terms]
    outputs_of_trees = [np.zeros_like(trees.functions) for _, trees in terms]
    for share, trees in terms:
        is_sloped = trees.coefficients.any(axis=1)
        features = trees.bottoms.features[is_sloped]
        thresholds = trees.bottoms.thresholds[is_sloped]
        slopes = SymmetricTrees(trees.bottoms.binning, features, thresholds, trees.coefficients[is_sloped], 0.0)
        tables.append((share, slopes))
        outputs_of_trees.append(trees.functions[is_sloped] + 1)
    ensemble = together(tables, len(inputs.may_be_gap))
    shared = np.sum([share * trees.shared for share, trees in terms], axis=0)
    ensemble = replace(
        ensemble,
        first_outputs=np.concatenate(outputs_of_trees),
        baseline=np.concatenate([ensemble.baseline, shared]),
    )
    outputs = export_trees(graph, inputs, ensemble)
    coefficients = graph.lines(outputs, 1, 2**31)
    return [graph.lines(outputs, 0, 1), graph.ReduceSum(graph.Mul(coefficients, heights), [0])]


def _coefficient_networks(
    graph: Graph, inputs: Inputs, heights: Value, model: CoefficientNetworks, weight: float
) -> list[Value]:
    """As `gated_scores`. A curve that rests high is counted down from its top, and gets what its gate leaves of 1."""
    rests_high = ~model.rests_low.astype(bool)
    terms = []
    all_outputs = lookup_outputs(graph, inputs, model.networks)
    n_outputs = model.networks.members[0].n_outputs
    for number, (mixes, share) in enumerate(zip(model.mixes, weight * model.networks.shares, strict=True)):
        outputs = graph.lines(all_outputs, number * n_outputs, (number + 1) * n_outputs)
        mixes = mixes.astype(float)
        tops = mixes.sum(axis=1) * np.append(False, rests_high)
        curves = graph.affine(heights, mixes.T, -tops)
        # The sigmoid of -x is one minus that of x.
        signed = graph.Mul(graph.lines(outputs, 1, 2**31), np.where(rests_high, 1.0, -1.0)[:, None])
        gated = graph.Div(graph.lines(curves, 1, 2**31), graph.Add(graph.Exp(signed), 1.0))
        level = graph.lines(graph.Add(outputs, curves), 0, 1)
        terms.append(graph.Mul(graph.Add(level, graph.ReduceSum(gated, [0])), share))
    return terms
