"""Where `Interactions` is probed: mixed differences between columns that lie in no one group.

A probe takes some of its cells from another row, the *donor*. So gaps, codes and categories are probed as they occur.
"""

from collections.abc import Callable, Iterator
from itertools import combinations, islice

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.probes.checks import CELLS_AT_ONCE, Checks, check
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Interactions
from mt_bench.constraints.additivity import mixed_difference

_MOST_SETS = 66  # of pairs, and again of triples, that are probed one by one: all the pairs of twelve columns
_LEAST_CHECKS = 200  # of each of those
_MOST_TRIPLES = 100_000  # that are considered
_N_SCREENS = 24
_MOST_SCREENED_ROWS = 500

_Parts = list[list[int]]  # the positions of columns that move together
_Ask = Callable[[_Parts, Array, Array], Checks]


def probe_interactions(
    target: AuditTarget, constraint: Interactions, predictions: Array, n_copies: int, seed: int
) -> Iterator[Checks]:
    """`predictions` are those for the target's own rows. The number of calls to the model is bounded."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns = target.rows.shape
    groups = constraint.group_positions(target.schema)
    may_interact = np.eye(n_columns, dtype=bool)
    for group in groups:
        may_interact[np.ix_(group, group)] = True
    pairs = np.argwhere(np.triu(~may_interact))
    triples = _forbidden_triples(groups, may_interact)
    chosen = [*rng.permutation(pairs)[:_MOST_SETS], *rng.permutation(triples)[:_MOST_SETS]]

    def ask(parts: _Parts, anchors: Array, donors: Array) -> Checks:
        rows = target.rows_with_gaps
        return check(target, constraint, anchors, mixed_difference(parts, rows[anchors], rows[donors]), predictions)

    most_at_once = max(CELLS_AT_ONCE // (8 * n_columns), 1)
    for positions in chosen:
        n_checks = min(max(n_rows * n_copies // len(chosen), _LEAST_CHECKS), most_at_once)
        anchors = np.resize(rng.permutation(n_rows), n_checks)
        yield ask([[int(position)] for position in positions], anchors, rng.integers(n_rows, size=n_checks))

    if len(pairs) > _MOST_SETS:
        for _ in range(_N_SCREENS):
            anchors, donors = rng.integers(n_rows, size=(2, min(_MOST_SCREENED_ROWS, most_at_once)))
            yield _screen(ask, _strangers(may_interact, rng), anchors, donors)


def _forbidden_triples(groups: list[tuple[int, ...]], may_interact: Array) -> Array:
    """Sets of three columns that lie in no one group, though each two of them do."""
    members = [set(group) for group in groups]
    shared = [position for position in range(len(may_interact)) if sum(position in group for group in members) > 1]
    triples = [
        (a, b, c)
        for a, b, c in islice(combinations(shared, 3), _MOST_TRIPLES)
        if may_interact[a, b] and may_interact[a, c] and may_interact[b, c]
        if not any(group.issuperset((a, b, c)) for group in members)
    ]
    return np.array(triples, int).reshape(-1, 3)


def _strangers(may_interact: Array, rng: np.random.Generator) -> _Parts:
    """Two large random sets of columns, of which no group touches both."""
    start = rng.choice(np.argwhere(~may_interact))
    parts = [[int(start[0])], [int(start[1])]]
    for position in rng.permutation(np.setdiff1d(np.arange(len(may_interact)), start)):
        side = rng.integers(2)
        if not may_interact[position, parts[1 - side]].any():
            parts[side].append(int(position))
    return parts


def _screen(ask: _Ask, parts: _Parts, anchors: Array, donors: Array) -> Checks:
    """Probe all pairs between two sets at once. If that fails, halve the sets for as long as one row still shows it."""
    checks = ask(parts, anchors, donors)
    if not checks.counted.any():
        return checks
    worst = [int(np.where(checks.counted, checks.excess, 0).max(axis=1).argmax())]
    checks = ask(parts, anchors[worst], donors[worst])
    for part, other in (parts, parts[::-1]):
        while len(part) > 1:
            halves = [part[: len(part) // 2], part[len(part) // 2 :]]
            results = [ask([half, other], anchors[worst], donors[worst]) for half in halves]
            better = int(np.argmax([result.excess.max() for result in results]))
            if not results[better].counted.any():
                break
            part[:] = halves[better]
            checks = results[better]
    return checks
