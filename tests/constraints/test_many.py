"""Long lists of constraints and long orders: the right answer, for work that grows with their length."""

import itertools
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import shortest_path

from mt_bench.constraints import Decreasing, Increasing, Ordered, Sampling
from mt_bench.constraints.checks import resolve_all
from mt_bench.errors import InfeasibleError
from mt_bench.schema.columns import Schema


def lines_run(function):
    counter, earlier = itertools.count(), sys.gettrace()

    def trace(*_):
        next(counter)
        return trace

    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(earlier)
    return next(counter)


def one_for_each_column(size):
    schema = Schema.infer(pd.DataFrame(np.eye(2, size)).add_prefix("x"))
    return lambda: resolve_all([Increasing(name) for name in schema.names], schema)


def zigzag(size):
    schema = Schema.infer(pd.DataFrame({"x": [0, size]}))
    return lambda: resolve_all([(Increasing, Decreasing)[n % 2]("x", within=(n, n + 1)) for n in range(size)], schema)


def chain_of_orders(size):
    schema = Schema.infer(pd.DataFrame({"x": range(size + 1)}), ["x"])
    return lambda: resolve_all([Ordered("x", [(n, n + 1)]) for n in range(size)], schema)


def one_long_order(size):
    schema = Schema.infer(pd.DataFrame({"x": range(size + 1)}), ["x"])
    sampling = Sampling(1, "neighbours", np.random.default_rng(0))
    return lambda: Ordered("x", list(itertools.pairwise(range(size)))).compile(np.zeros((1, 1)), schema, sampling)


@pytest.mark.parametrize("work", [one_for_each_column, zigzag, chain_of_orders, one_long_order])
def test_four_times_the_constraints_take_four_times_the_work(work):
    assert lines_run(work(80)) < 4.5 * lines_run(work(20))


def test_contradictions_match_a_comparison_of_every_pair():
    rng, schema = np.random.default_rng(0), Schema.infer(pd.DataFrame({"a": [0, 9], "b": [0, 9]}))
    for _ in range(200):
        declared = [
            (Increasing, Decreasing)[rng.integers(2)]("ab"[rng.integers(2)], within=np.sort(rng.permutation(9)[:2]))
            for _ in range(4)
        ]
        if any(
            p.feature == q.feature and p.sign != q.sign and p.within[0] < q.within[1] and q.within[0] < p.within[1]
            for p, q in itertools.combinations(declared, 2)
        ):
            with pytest.raises(InfeasibleError):
                resolve_all(declared, schema)
        else:
            assert len(resolve_all(declared, schema)) == len(set(declared))


@pytest.mark.parametrize("seed", range(5))
def test_an_orders_closure_and_neighbours_match_shortest_paths(seed):
    rng = np.random.default_rng(seed)
    direct = np.triu(rng.random((12, 12)) < 0.3, k=1)
    order = Ordered("x", rng.permutation(np.argwhere(direct)).tolist())
    levels = list(map(int, order.levels))
    distances = shortest_path(direct)[np.ix_(levels, levels)]
    below = np.isfinite(distances) & (distances > 0)
    order.closure()[:] = False  # a caller's changes are its own
    np.testing.assert_array_equal(order.closure(), below)
    schema = Schema.infer(pd.DataFrame({"x": range(12)}), ["x"])
    (stencil,) = order.compile(np.zeros((1, 1)), schema, Sampling(1, "neighbours", rng))
    np.testing.assert_array_equal(stencil.terms, np.argwhere(below & ~(below @ below)))
