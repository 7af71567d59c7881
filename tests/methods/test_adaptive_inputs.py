import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata, zscore

from mt_bench.constraints import Concave, Increasing, Ordered, Sampling
from mt_bench.methods.mt_adaptive.inputs import curved_encoder
from mt_bench.schema.columns import Schema

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "kind": RNG.choice(list("abc"), 400),
        "skewed": RNG.lognormal(size=400),
        "grade": np.append(RNG.integers(4, size=398), [5, 9]),
        "bent": RNG.random(400),
        "flag": RNG.integers(2, size=400),
        "constant": 1.0,
    }
)
SCHEMA = Schema.infer(TABLE)
ROWS = SCHEMA.to_rows(TABLE)
DECLARED = (
    Increasing("skewed"),
    Increasing("grade"),
    Increasing("bent"),
    Concave("bent"),
    Ordered("kind", [("a", "b")]),
)
CONSTRAINTS = [constraint.resolve(SCHEMA) for constraint in DECLARED]


def test_numbers_get_their_rank_and_grades_their_ramps_but_a_constrained_slope_gets_neither():
    encoder = curved_encoder(SCHEMA, ROWS, CONSTRAINTS)
    assert [curve.position for curve in encoder.curves] == [1, 2, 2, 2, 2, 2]
    assert [curve.knots.tolist() for curve in encoder.curves[2:]] == [[0, 1], [1, 2], [2, 3], [3, 9]]
    inputs = encoder(ROWS, float)
    np.testing.assert_allclose(inputs[:, -6], zscore(rankdata(TABLE.skewed)), atol=0.06)
    np.testing.assert_allclose(inputs[:, -5], zscore(rankdata(TABLE.grade)))


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=str)
def test_encoding_only_the_probed_column_equals_encoding_the_whole_probe(constraint):
    encoder, anchors = curved_encoder(SCHEMA, ROWS, CONSTRAINTS), ROWS[:9]
    (stencil,) = constraint.compile(anchors, SCHEMA, Sampling(4, "neighbours", np.random.default_rng(0)))
    whole = encoder(stencil.rows(anchors).reshape(-1, ROWS.shape[1]))
    np.testing.assert_array_equal(encoder.variants(encoder(anchors), stencil.values), whole)
