"""Each shape's definition, checked on a grid. `worst_violation` shares no code with the audit or the proofs."""

from itertools import combinations

import numpy as np

from mt_bench import constraints as kinds
from mt_bench.auditing.proofs.claim import Claim
from mt_bench.auditing.proofs.models import prove_fitted


def is_proved(fitted, shape):
    """What the proof says of a fitted model, with no probes before it."""
    shape = shape.resolve(fitted.schema_)
    anchor = np.array([column.fill for column in fitted.schema_.columns])
    for part in shape.sides() if isinstance(shape, kinds.Peak | kinds.Valley) else [shape]:
        claim = Claim(part, fitted.schema_, anchor, lambda rows: False, np.inf, lambda _, values: np.isnan(values))
        if not prove_fitted(fitted, claim).is_proved:
            return False
    return True


def worst_violation(score, table, shape, grids):
    """`score` maps a table to (rows,) or (rows, outputs), and `grids` has ascending values for each numeric column."""
    if isinstance(shape, kinds.Interactions):
        pairs = [pair for pair in combinations(grids, 2) if not any(set(pair) <= set(group) for group in shape.groups)]
        return max(np.abs(_mixed_differences(score, table, pair, grids)).max() for pair in pairs)
    return max(0.0, *(-margins.min(initial=0) for margins in _margins(score, table, shape, grids)))


def _on_grid(score, table, grids):
    """The scores, with an axis for each of `grids`, and then one for the rows and outputs."""
    mesh = np.meshgrid(*grids.values(), indexing="ij")
    probes = table.iloc[np.tile(np.arange(len(table)), mesh[0].size)].reset_index(drop=True)
    for name, values in zip(grids, mesh, strict=True):
        probes[name] = values.ravel().repeat(len(table))
    return np.asarray(score(probes)).reshape(*mesh[0].shape, -1)


def _mixed_differences(score, table, pair, grids):
    scores = _on_grid(score, table, {name: grids[name][::2] for name in pair})
    return np.diff(np.diff(scores, axis=0), axis=1)


def _margins(score, table, shape, grids):
    """Arrays that must not be below 0."""

    def rises(name, low=-np.inf, high=np.inf, **fixed):
        values = np.union1d(grids[name], [end for end in (low, high) if np.isfinite(end)])
        values = values[(values >= low) & (values <= high)]
        return np.diff(_on_grid(score, table.assign(**fixed), {name: values}), axis=0), np.diff(values)[:, None]

    def along_diagonal(a, b, sign):
        steps = np.linspace(-15, 15, 41)
        rows = table.dropna(subset=[a, b])
        scores = [score(rows.assign(**{a: rows[a] + step, b: rows[b] + sign * step})) for step in steps]
        return np.diff(scores, axis=0)

    first, second = shape.features[0], shape.features[-1]
    match shape:
        case kinds.Increasing() | kinds.Decreasing():
            yield shape.sign * rises(first, *shape.domain)[0]
        case kinds.Peak() | kinds.Valley():
            yield shape.sign * rises(first, high=shape.at)[0]
            yield -shape.sign * rises(first, low=shape.at)[0]
        case kinds.Concave() | kinds.Convex():
            changes, widths = rises(first, *shape.domain)
            yield shape.sign * np.diff(changes / widths, axis=0)
        case kinds.Edgeworth():
            yield _mixed_differences(score, table, (first, second), grids)
        case kinds.JointMonotonic():
            yield along_diagonal(first, second, 1)
        case kinds.MonotonicDominance():
            yield along_diagonal(first, second, -1)
            yield rises(second)[0]
        case kinds.RangeDominance():
            yield rises(first)[0]
            yield rises(second)[0]
            of_strong = np.diff(_on_grid(score, table, {first: shape.range_of(0), second: grids[second]}), axis=0)[0]
            of_weak = np.diff(_on_grid(score, table, {second: shape.range_of(1), first: grids[first]}), axis=0)[0]
            yield of_strong.min(axis=0) - of_weak.max(axis=0)
        case kinds.Trapezoid():
            yield rises(first)[0]
            yield -rises(second, **{first: shape.range_of(0)[0]})[0]
            yield rises(second, **{first: shape.range_of(0)[1]})[0]
        case _:
            raise NotImplementedError(shape)
