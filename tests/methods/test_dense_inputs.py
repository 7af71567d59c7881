import numpy as np
import pandas as pd
from scipy.stats import rankdata, zscore

from mt_bench.constraints import Concave, Increasing, Ordered
from mt_bench.schema.columns import Schema
from mt_bench.training.dense_inputs import dense_encoder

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
    encoder = dense_encoder(SCHEMA, ROWS, CONSTRAINTS, "curves")
    assert [curve.position for curve in encoder.curves] == [1, 2, 2, 2, 2, 2]
    assert [curve.knots.tolist() for curve in encoder.curves[2:]] == [[0, 1], [1, 2], [2, 3], [3, 9]]
    inputs = encoder(ROWS, float)
    np.testing.assert_allclose(inputs[:, -6], zscore(rankdata(TABLE.skewed)), atol=0.06)
    np.testing.assert_allclose(inputs[:, -5], zscore(rankdata(TABLE.grade)))


def test_robust_inputs_keep_the_order_of_outliers_and_leave_other_columns_alone():
    plain, robust = (dense_encoder(SCHEMA, ROWS, CONSTRAINTS, inputs) for inputs in ("plain", "robust"))
    far = np.repeat(ROWS[:1], 4, axis=0)
    far[:, 1] = [1, 1e2, 1e4, 1e6]
    skewed = list(plain.sources).index(1)
    assert (np.diff(robust(far)[:, skewed]) > 0).all()
    assert robust(far)[-1, skewed] < 1e-3 * plain(far)[-1, skewed]
    np.testing.assert_array_equal(robust(ROWS)[:, skewed + 2 :], plain(ROWS)[:, skewed + 2 :])
