"""No extreme cell, gap or mark for one may change an audit's verdict."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import mt_bench
from mt_bench import audit, worst_violations
from mt_bench.auditing.curves import response_curves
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
    RangeDominance,
    Trapezoid,
)
from mt_bench.errors import InputError
from mt_bench.schema.columns import Schema
from mt_bench.tables.options import ReadingOptions

EXTREMES = (999999999, -999999999, 1e4, -1e4, 1e18, 1e150, -1e150)


def table(seed=0, size=200):
    rng = np.random.default_rng(seed)
    numbers = dict(zip("abz", rng.random((3, size)), strict=True))
    return pd.DataFrame({**numbers, "n": rng.integers(4, size=size) * 1.0, "size": rng.choice(list("SML"), size)})


def with_cell(rows, column, value, row=0):
    changed = rows.copy()
    changed.loc[row, column] = value
    return changed


def dip(values, low=0.4, high=0.6):
    """Rises with slope 1, but for a fall between `low` and `high`."""
    return values - 3 * np.clip(values - low, 0, high - low)


class Classifier:
    classes_ = np.array([0, 1])

    def __init__(self, logit):
        self.logit = logit

    def predict_proba(self, rows):
        chance = expit(np.asarray(self.logit(rows), float))
        return np.column_stack([1 - chance, chance])


def test_one_row_does_not_set_the_tolerance():
    rows = with_cell(table(size=1000), "z", 999999999)
    found = audit(lambda t: t.z - t.a, rows, [Increasing("a")]).iloc[0]
    assert found.pct_violation > 0.99
    assert found.avg_violation == pytest.approx(1 / 3, rel=0.03)
    assert found.tolerance == pytest.approx(1e-5 * (rows.z - rows.a)[1:].std(), rel=0.2)


def incomes(seed):
    rows = pd.DataFrame({"income": np.random.default_rng(seed).lognormal(10.3, 0.6, 2000), "other": 1.0})
    return with_cell(rows, "income", 999999999)


def falls_at_30000(rows):
    return np.log(dip(rows.income, 29_000, 32_000).clip(1))


@pytest.mark.parametrize("seed", range(10))
def test_a_fall_among_the_incomes_is_caught_beside_a_huge_one(seed):
    rows = incomes(seed)
    assert audit(falls_at_30000, rows, [Increasing("income")], random_state=seed).pct_violation[0] > 0.005
    curve = response_curves(falls_at_30000, rows, [Increasing("income")], n_rows=1)
    assert curve.prediction.diff().min() < 0


def test_the_worst_violations_and_the_limits_of_the_probes_beside_a_huge_income():
    (low, high), rows = worst_violations(falls_at_30000, incomes(0), [Increasing("income")]).points[0], incomes(0)
    assert (low["income"], high["income"]) == pytest.approx((29_000, 32_000), abs=300)
    assert audit(falls_at_30000, rows, [Increasing("income", within=(32_000, None))]).max_violation[0] == 0
    asked = []
    audit(lambda t: asked.append(t.income) or t.income, rows, [Increasing("income", (40_000, 1e8))])
    drawn = pd.concat(asked)
    assert drawn[~drawn.isin(rows.income)].between(40_000, 1e8).all()


@pytest.mark.parametrize(
    ("constraint", "model"),
    [
        (Convex("a"), lambda t: np.maximum(0, 0.1 - abs(t.a - 1))),
        (Edgeworth("a", "b"), lambda t: np.maximum(0, 0.3 - abs(t.a - 1)) * np.minimum(t.b, 2)),
        (JointMonotonic("a", "b"), lambda t: dip(t.a, 1, 1.1)),
        (MonotonicDominance("a", "b"), lambda t: dip(t.a, 1, 1.1)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_probes_follow_a_long_tail_that_has_no_single_stray(constraint, model):
    rows = pd.DataFrame(np.random.default_rng(0).lognormal(0, 3, (1000, 2)), columns=["a", "b"])
    assert audit(model, rows, [constraint]).pct_violation[0] > 0.0005


@pytest.mark.parametrize("seed", range(3))
def test_along_a_long_tail_the_share_is_that_of_the_pairs_of_rows_out_of_order(seed):
    rows = pd.DataFrame({"a": np.sort(np.random.default_rng(seed).lognormal(0, 3, 1000))})
    heights = dip(rows.a.to_numpy(), 1, 1.5)
    expected = (heights[:, None] > heights)[np.triu_indices(len(rows), 1)].mean()
    found = audit(lambda t: dip(t.a, 1, 1.5), rows, [Increasing("a")])
    assert found.pct_violation[0] == pytest.approx(expected, rel=0.15)


BROKEN = [
    (Increasing("a"), lambda t: t.z - t.a),
    (Increasing("a"), lambda t: t.z + dip(t.a)),
    (Increasing("a"), lambda t: np.where(t.z > 2, t.z, 0) - 1.0 * t.a.between(0.5, 0.55)),
    (Decreasing("n"), lambda t: t.z + (t.n == 2)),
    (Ordered("size", [("S", "L")]), lambda t: t.z + (t["size"] == "S")),
    (Concave("a", scale="logit"), lambda t: t.z + dip(t.a)),
    (Convex("a", within=(0.2, None)), lambda t: t.z + dip(t.a)),
    (MonotonicDominance("a", "b"), lambda t: t.z + dip(t.a) + t.b / 2),
    (RangeDominance("a", "b"), lambda t: t.z + t.a + 2 * t.b),
    (Edgeworth("a", "b", scale="logit"), lambda t: t.z - t.a.clip(0, 1) * t.b.clip(0, 1)),
    (Trapezoid("a", "b"), lambda t: t.z + t.a + t.b.clip(0, 1) * t.a.between(-1, 2)),
    (JointMonotonic("a", "b"), lambda t: t.z + dip(t.a) + t.b / 2),
]


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("case", range(len(BROKEN)), ids=[str(constraint) for constraint, _ in BROKEN])
def test_no_extreme_cell_turns_a_failing_audit_into_a_pass(case, classify):
    (constraint, function), rng, rows = BROKEN[case], np.random.default_rng([case, classify]), table(case)
    model = Classifier(function) if classify else function
    clean = audit(model, rows, [constraint], decide=False).iloc[0]
    assert clean.pct_violation > 0
    for column in ("z", *(feature for feature in constraint.features if feature != "size")):
        for value in rng.choice(EXTREMES, 2, replace=False):
            spoilt = with_cell(rows, column, value, rng.integers(len(rows)))
            for X, reference in ((spoilt, None), (rows, spoilt)):
                found = audit(model, X, [constraint], reference=reference, decide=False).iloc[0]
                assert found.avg_violation > 0.8 * clean.avg_violation, (column, value)
                assert found.pct_violation > 0.8 * clean.pct_violation, (column, value)


def test_an_extreme_training_row_does_not_thin_out_the_probes():
    rows = table()
    model = SimpleNamespace(predict=lambda t: dip(t.a), schema_=Schema.infer(with_cell(rows, "a", 1e9)))
    expected = audit(model.predict, rows, [Increasing("a")]).avg_violation[0]
    assert audit(model, rows, [Increasing("a")]).avg_violation[0] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_prediction_near_or_past_overflow_is_no_pass():
    rows = with_cell(table(), "z", 1e308)
    assert audit(lambda t: t.z - t.a, rows, [Increasing("a")]).pct_violation[0] > 0.99
    with pytest.raises(InputError, match="infinity"):
        audit(lambda t: 10 * t.z - t.a, rows, [Increasing("a")])


def test_a_far_off_date_does_not_hide_a_fall():
    days = pd.Series(pd.date_range("2024-01-01", periods=300, unit="s"))
    rows = with_cell(pd.DataFrame({"day": days}), "day", pd.Timestamp("9999-12-31"))

    def model(t):
        return dip((t.day - days[0]).dt.days, 100, 120)

    assert audit(model, rows, [Increasing("day")]).pct_violation[0] > 0.02


@pytest.mark.parametrize(
    "value", [EXTREMES[0], *(pytest.param(value, marks=pytest.mark.thorough) for value in EXTREMES[1:5])]
)
def test_an_extreme_cell_does_not_fail_a_function_that_obeys(value):
    def linear(t):
        return 2 * t.a + t.b + t.z

    shapes = [Increasing("a"), Concave("a", scale="logit"), Convex("a", scale="logit"), JointMonotonic("a", "b")]
    shapes += [Edgeworth("a", "b", scale="logit"), MonotonicDominance("a", "b")]
    for model in (linear, Classifier(linear), lambda t: linear(t).astype("float32").astype(float)):
        for column in "az":
            found = audit(model, with_cell(table(size=60), column, value), shapes)
            assert not found.pct_violation.any() and set(found.verdict) == {"not refuted"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Trees", {}),
        pytest.param("Guaranteed", {"n_iter": 3, "n_settling": 1}, marks=pytest.mark.slow),
        pytest.param("Lattice", {"max_epochs": 3}, marks=pytest.mark.slow),
        pytest.param("UMNN", {"max_epochs": 3}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
def test_guaranteed_models_pass_with_extreme_cells(name, options, kind):
    rows = table()
    y = np.maximum(rows.a - rows.n / 4 + rows.z - 0.7, 0)
    shapes = [Increasing("a"), Decreasing("n"), Ordered("size", [("S", "L")])]
    shapes += [Concave("a", scale="logit")] * (name in ("Lattice", "UMNN"))
    spoilt = [with_cell(rows, column, value) for column in "azn" for value in (999999999, -1e4)]
    for training in (rows, spoilt[0]):
        model = getattr(mt_bench, name + kind)(constraints=shapes, random_state=0, **options)
        model.fit(training, y if kind == "Regressor" else y > 0)
        for X in (rows, *spoilt):
            assert not audit(model, X[:40]).pct_violation.any()


GAPPED = {
    "numbers": pd.Series([0, 1, np.nan]),
    "dates": pd.to_datetime(pd.Series(["2020-01-01", "2021-01-01", None])),
    "ordinals": pd.Series(pd.Categorical(["low", "high", None], ["low", "high"], ordered=True)),
    "text": pd.Series(["x", "y", None]),
}


@pytest.mark.parametrize("kind", GAPPED)
def test_gaps_in_a_protected_column_are_a_group(kind):
    """The gaps from the mean are 0, 0.25 and 0.5 for the selections, and 0.25, 0.15 and 0.05 for the labels."""
    selected, y = (np.repeat([1, 0] * 3, counts) for counts in ([5, 5, 15, 5, 0, 10], [3, 7, 14, 6, 5, 5]))
    rows = pd.DataFrame({"group": GAPPED[kind].repeat([10, 20, 10]).reset_index(drop=True), "selected": selected})
    found = audit(Classifier(lambda t: t.selected - 0.5), rows, [DIDI("group")], y=y)
    assert found.value[0] == pytest.approx(0.75 / 0.45)


def test_groups_that_the_reference_lacks_stay_apart():
    rows = pd.DataFrame({"group": list("xxyyzz"), "value": [0, 0, 1, 1, -1, -1]})
    assert audit(lambda t: t.value, rows, [DIDI("group")], y=rows.value, reference=rows[:2]).value[0] == 1


@pytest.mark.parametrize("column", ["y", "z", "n"])
def test_no_extreme_cell_flatters_didi(column):
    rows = table().assign(n=np.arange(200.0) % 2)
    rows["y"] = rows.n + rows.z
    rows.loc[0, "y"] = 4.0

    def ratio(X):
        return audit(lambda t: t.n.clip(0, 0.5) + t.z, X, [DIDI("n")], y=X.y).value[0]

    for value in (*EXTREMES, 50):  # a prediction of 50 in group 0 would close the gap between the groups
        assert ratio(with_cell(rows, column, value)) > 0.9 * ratio(rows) > 0.4


def reads_as_gap(mark):
    habits = ReadingOptions(missing=("none", mark))
    return SimpleNamespace(predict=lambda t: t.n.mask(t.n == -9).fillna(5), origin_=SimpleNamespace(habits=habits))


def test_a_probe_on_a_mark_for_gaps_is_no_violation():
    rows = pd.DataFrame({"n": [*range(-12, 12), np.nan]})
    assert audit(reads_as_gap("-8"), rows, [Increasing("n")]).pct_violation[0] > 0
    assert audit(reads_as_gap("-9"), rows, [Increasing("n"), Convex("n")]).max_violation.tolist() == [0, 0]
    assert worst_violations(reads_as_gap("-9"), rows, [Increasing("n")]).empty
    assert audit(reads_as_gap("-9"), rows, [Decreasing("n")]).pct_violation[0] == 1
    assert response_curves(reads_as_gap("-9"), rows, [Increasing("n")], n_rows=1).prediction.is_monotonic_increasing


def test_a_date_that_marks_a_gap_is_not_audited_as_a_date():
    mark = pd.Timestamp("2024-01-20")
    rows = pd.DataFrame({"end": pd.date_range("2024-01-01", periods=30)})
    origin = SimpleNamespace(habits=ReadingOptions(missing=("2024-01-20",)))
    model = SimpleNamespace(predict=lambda t: t.end.dt.day.mask(t.end == mark, 0))
    assert audit(model, rows, [Increasing("end")]).max_violation[0] > 0
    assert audit(SimpleNamespace(**vars(model), origin_=origin), rows, [Increasing("end")]).max_violation[0] == 0
