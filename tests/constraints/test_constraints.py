import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import shortest_path

from mt_bench.constraints import (
    DIDI,
    Concave,
    Convex,
    Decreasing,
    Edgeworth,
    Increasing,
    JointMonotonic,
    MonotonicDominance,
    Ordered,
    Sampling,
)
from mt_bench.constraints.augmentation import augment, link_all_pairs, random_rows
from mt_bench.constraints.checks import infer_schema, resolve_all
from mt_bench.errors import InputError
from mt_bench.training.master.stars import find_stars, order_pairs

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"size": RNG.choice(list("SML"), 12), "a": RNG.random(12), "b": RNG.random(12), "n": RNG.integers(4, size=12)}
)


def augmented(constraints, copies, links, table=TABLE):
    schema = infer_schema(table, constraints)
    resolved = resolve_all(constraints, schema)
    found = augment(schema.to_rows(table), schema, resolved, Sampling(copies, links, np.random.default_rng(1)))
    return found, schema, resolved


def implied(inequalities):
    direct = np.zeros((inequalities.shape[1],) * 2)
    direct[order_pairs(inequalities)] = 1
    return np.isfinite(shortest_path(direct))


@pytest.mark.parametrize(("links", "per_feature"), [("ground", 5), ("neighbours", 5), ("every", 15)])
def test_algorithm_2_gives_the_counts_of_section_2_2_2(links, per_feature):
    found, _, _ = augmented([Increasing("a", (2, 3)), Decreasing("b")], 5, links)
    assert found.inequalities.shape == (12 * 2 * per_feature, 12 * (1 + 2 * 5))
    changed = found.rows != found.rows[found.anchor]
    assert (changed[12:].sum(axis=1) == 1).all()
    assert ((found.rows[changed[:, 1], 1] >= 2) & (found.rows[changed[:, 1], 1] <= 3)).all()
    assert (found.inequalities @ (found.rows[:, 1] - found.rows[:, 2]) < 0).all()
    assert (find_stars(found.inequalities) is None) == (links == "every")


def test_neighbours_imply_all_pairs_of_the_group():
    constraints = [Increasing("a"), Decreasing("n"), Ordered("size", [("S", "M"), ("M", "L"), ("S", "L")])]
    few, many = (augmented(constraints, 3, links)[0].inequalities for links in ("neighbours", "every"))
    assert few.shape[0] < many.shape[0]
    assert (implied(few) == implied(many)).all()


def test_all_pairs_by_hashing_match_a_comparison_of_every_two_rows():
    found, schema, resolved = augmented([Decreasing("n")], 1, "neighbours", TABLE[["size", "n"]])
    rows = found.rows
    expected = (rows[:, None, 0] == rows[:, 0]) & (rows[:, None, 1] >= rows[:, 1])
    assert (implied(link_all_pairs(found, schema, resolved).inequalities) == expected).all()


def test_probes_can_be_whole_and_log_uniform():
    _, schema, resolved = augmented([Increasing("n", (1, 10_000), log=True)], 1, "neighbours")
    values = random_rows(schema.to_rows(TABLE), schema, resolved, 5000, np.random.default_rng(0))[:, 3]
    assert (values == values.round()).all()
    assert (values < 100).mean() == pytest.approx(0.5, abs=0.03)


def test_an_oversized_augmentation_is_refused_before_it_is_built():
    with pytest.raises(InputError, match="over the limit"):
        augmented([Increasing("a")], 1000, "neighbours", pd.concat([TABLE] * 10_000))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: [Increasing("A")], "Did you mean 'a'"),
        (lambda: [Increasing("size")], "unordered categories"),
        (lambda: [Increasing("a"), Decreasing("a")], "contradict"),
        (lambda: [Concave("a", within=(None, 0.6)), Convex("a", within=(0.4, None))], "contradict"),
        (lambda: [MonotonicDominance("a", "b"), Decreasing("b")], "contradict"),
        (lambda: [MonotonicDominance("a", "b"), MonotonicDominance("b", "a")], "contradict"),
        (lambda: [JointMonotonic("a", "b"), Decreasing("a"), Decreasing("b")], "contradicts"),
        (lambda: [Ordered("size", [("S", "M")]), Ordered("size", [("M", "S")])], "cycle"),
        (lambda: [Ordered("size", [("S", "XL")])], "Unknown category"),
        (lambda: [Ordered("size", ["SM"])], "pairs"),
        (lambda: [Increasing("a", (1, 0))], "rising order"),
        (lambda: [Increasing("a", within=(5, 6))], "outside"),
        (lambda: [Edgeworth("a", "a")], "twice"),
        (lambda: [DIDI("size", ratio=-1)], "at least 0"),
    ],
)
def test_bad_declarations_name_their_cause(declare, message):
    with pytest.raises(InputError, match=message):
        augmented(declare(), 1, "neighbours")


def test_opposite_shapes_on_separate_ranges_are_accepted():
    pairs = itertools.chain([Convex("a", within=(None, 0.5)), Concave("a", within=(0.5, None))], [Increasing("a")] * 2)
    assert len(augmented(list(pairs), 3, "neighbours")[2]) == 3
