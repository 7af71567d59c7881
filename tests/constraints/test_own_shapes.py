"""A shape that the package has never heard of takes part in the checks and the augmentation by its own methods."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from mt_bench.constraints import Concave, Convex, Sampling, ShapeConstraint
from mt_bench.constraints.augmentation import augment, link_all_pairs, random_rows
from mt_bench.constraints.base import Ranking, SignClaim
from mt_bench.constraints.checks import resolve_all
from mt_bench.errors import InfeasibleError
from mt_bench.schema.columns import Schema

TABLE = pd.DataFrame({"x": [-3.0, 1.0, 2.0], "other": 7.0})
SCHEMA = Schema.infer(TABLE)
ROWS = SCHEMA.to_rows(TABLE)


@dataclass(frozen=True)
class Bowl(ShapeConstraint):
    """Convex above 0, and rising with the distance from 0."""

    features = ("x",)

    def compile(self, anchors, schema, sampling):
        return []

    def sign_claims(self, schema):
        return [SignClaim(("curvature", schema.position("x")), 1, (0, np.inf))]

    def rankings(self, rows, schema):
        position = schema.position("x")
        return [Ranking(position, np.arange(len(rows)), np.abs(rows[:, position]))]

    def random_values(self, count, rng):
        return {"x": np.arange(count)}


def test_its_signs_are_checked_against_those_of_other_constraints():
    assert len(resolve_all([Bowl(), Convex("x")], SCHEMA)) == 2
    assert len(resolve_all([Bowl(), Concave("x", within=(None, 0))], SCHEMA)) == 2
    with pytest.raises(InfeasibleError, match=r"Bowl\(x\) and Concave\(x\) contradict"):
        resolve_all([Bowl(), Concave("x")], SCHEMA)


def test_its_ranking_links_the_rows():
    augmented = augment(ROWS, SCHEMA, [Bowl()], Sampling(1, "neighbours", np.random.default_rng(0)))
    linked = link_all_pairs(augmented, SCHEMA, [Bowl()])
    assert linked.inequalities.toarray().tolist() == [[0, 1, -1], [-1, 0, 1]]  # f(1) <= f(2) <= f(-3)


def test_it_chooses_the_values_of_unlabelled_rows():
    drawn = random_rows(ROWS, SCHEMA, [Bowl()], 3, np.random.default_rng(0))
    assert drawn.tolist() == [[0, 7], [1, 7], [2, 7]]
