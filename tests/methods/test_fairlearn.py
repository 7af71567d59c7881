"""fairlearn's methods: their bounds, their stored models and their expected scores."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from mt_bench import audit, load_model, save_model
from mt_bench.bench.profiles import build_estimator
from mt_bench.bench.scores import score
from mt_bench.constraints import DIDI, EqualizedOdds, EqualOpportunity, GeDI, Increasing
from mt_bench.datasets.catalogue import find_task
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.methods.exponentiated_gradient import ExponentiatedGradientClassifier
from mt_bench.methods.threshold_optimizer import ThresholdOptimizerClassifier
from mt_bench.models.file import load_predictor

pytest.importorskip("fairlearn")
pytestmark = [
    pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:fairlearn"),
]

RNG = np.random.default_rng(0)
X = pd.DataFrame({"skill": RNG.integers(4, size=1500), "sex": RNG.choice(["f", "m"], 1500, p=[0.3, 0.7])})
X["age"] = RNG.choice([20, 30, 50, 70], 1500)
X["region"] = np.where(X.age > 30, "north", np.where(X.sex == "f", "east", "west"))
Y = (X.skill + 1.2 * (X.sex == "m") + X.age / 40 + RNG.logistic(size=1500) > 3.5).to_numpy(int)


def rate_gap(chances, groups, rows=slice(None)):
    return np.ptp(pd.Series(chances)[rows].groupby(groups[rows]).mean())


def group_terms(chances, groups):
    return (pd.Series(chances).groupby(groups).mean() - chances.mean()).to_numpy()


def cubic_terms(chances):
    return np.polyfit((X.age - 20) / 50, chances, 3)[:-1]


def pair_terms(chances, groups, label):
    rates = pd.Series(chances)[label == Y].groupby(groups[label == Y]).mean()
    return np.array([a - b for a, b in itertools.combinations(rates, 2)])


# Each constraint, the terms whose sizes it limits, and whether it limits their sum.
CASES = [
    (DIDI("sex", 0.2), lambda p: group_terms(p, X.sex), True),
    (EqualizedOdds("sex", 0.03), lambda p: np.r_[pair_terms(p, X.sex, 0), pair_terms(p, X.sex, 1)], False),
    (GeDI("age", 3, 0.2), cubic_terms, True),
    (EqualOpportunity("sex", 0.03), lambda p: pair_terms(p, X.sex, 1), False),
    (EqualOpportunity("sex", 0.03, among="negative"), lambda p: pair_terms(p, X.sex, 0), False),
    (DIDI("region", 0.2), lambda p: group_terms(p, X.region), True),
    (EqualOpportunity("region", 0.03), lambda p: pair_terms(p, X.region, 1), False),
]


def least_error(constraint, terms, is_summed):
    """Of any random classifier within the bound, by a linear programme with a chance for each distinct row."""
    cells = pd.get_dummies(X.groupby(list(X)).ngroup()).to_numpy(float)
    matrix = np.column_stack([terms(cell) for cell in cells.T])
    if is_summed:
        limits = np.array(list(itertools.product((1, -1), repeat=len(matrix)))) @ matrix
        bound = constraint.ratio * np.abs(terms(Y)).sum()
    else:
        limits = np.vstack([matrix, -matrix])
        bound = constraint.gap
    return Y.mean() + linprog((1 - 2 * Y) @ cells / len(Y), limits, [bound] * len(limits), bounds=(0, 1)).fun


@pytest.mark.parametrize(("constraint", "terms", "is_summed"), CASES, ids=[case[0].stated() for case in CASES])
def test_with_a_perfect_learner_the_reduction_finds_the_best_classifier_within_our_bound(constraint, terms, is_summed):
    model = ExponentiatedGradientClassifier(DecisionTreeClassifier(), constraints=[constraint], nu=1e-7).fit(X, Y)
    assert 1 - score(model, X, Y)["accuracy"] == pytest.approx(least_error(constraint, terms, is_summed), abs=1e-6)
    bound = constraint.ratio if is_summed else constraint.gap
    assert audit(model, X, y=Y)["value"].item() == pytest.approx(bound, abs=1e-6)


def test_the_reduction_takes_a_hidden_group_beside_a_direction():
    inputs = X[["skill", "region"]]
    constraints = [Increasing("skill"), DIDI("sex", 0.1)]
    learner = DecisionTreeClassifier()
    model = ExponentiatedGradientClassifier(learner, constraints=constraints).fit(inputs, Y, protected=X.sex)
    assert rate_gap(model.predict_proba(inputs)[:, 1], X.sex) <= 0.1 * rate_gap(Y, X.sex) + 1e-6
    falling = ExponentiatedGradientClassifier(learner, constraints=constraints).fit(inputs, 1 - Y, protected=X.sex)
    assert audit(falling, inputs, constraints[:1])["max_violation"].item() < 1e-9


@pytest.mark.parametrize(
    ("constraint", "parity", "tolerance"),
    [
        (DIDI("sex", 0.2), "demographic_parity", 0.2 * rate_gap(Y, X.sex)),
        (EqualOpportunity("sex", 0.03), "true_positive_rate_parity", 0.03),
        (EqualOpportunity("sex", 0.03, among="negative"), "false_positive_rate_parity", 0.03),
        (EqualizedOdds("sex", 0.03), "equalized_odds", None),
    ],
)
def test_the_stored_thresholds_answer_as_fairlearns_own(constraint, parity, tolerance):
    from fairlearn.postprocessing import ThresholdOptimizer

    model = ThresholdOptimizerClassifier("linear", constraints=[constraint]).fit(X, Y)
    inputs = model._encoder(model.rows_of(X), float)
    theirs = ThresholdOptimizer(
        estimator=LogisticRegression(solver="newton-cholesky"), constraints=parity, tol=tolerance
    )
    theirs.fit(inputs, Y, sensitive_features=X.sex)
    np.testing.assert_allclose(model.predict_proba(X), theirs._pmf_predict(inputs, sensitive_features=X.sex), atol=1e-9)


def test_thresholds_for_three_groups_stay_within_the_bound():
    model = ThresholdOptimizerClassifier("linear", constraints=[DIDI("region", 0.2)]).fit(X, Y)
    index = np.abs(group_terms(model.predict_proba(X)[:, 1], X.region)).sum()
    assert 0.1 < index / np.abs(group_terms(Y, X.region)).sum() <= 0.2


@pytest.mark.parametrize("kind", [ExponentiatedGradientClassifier, ThresholdOptimizerClassifier])
def test_a_saved_model_is_data_and_is_scored_and_audited_by_its_expected_answers(kind):
    model = kind("linear", constraints=[DIDI("sex", 0.2)]).fit(X, Y)
    assert save_model(model, "model.mtb") == []
    chances = load_model("model.mtb").predict_proba(X)[:, 1]
    answers = np.random.default_rng(0).random((400, len(X))) < chances
    assert ((chances > 0.01) & (chances < 0.99)).any()
    assert score(model, X, Y) == {"accuracy": pytest.approx((answers == Y).mean(), abs=1e-3)}
    ratio = audit(load_predictor(Path("model.mtb")), X, y=Y)["value"].item()
    assert ratio == pytest.approx(rate_gap(chances, X.sex) / rate_gap(Y, X.sex))


REDUCTION, THRESHOLDS = ExponentiatedGradientClassifier, ThresholdOptimizerClassifier
FAIR = [DIDI("sex")]


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        (THRESHOLDS(constraints=FAIR), {"X": X[["skill"]], "protected": X.sex}, "needs 'sex' when it predicts"),
        (THRESHOLDS(constraints=[DIDI("age")]), {"X": X.assign(age=X.age.mask(X.skill == 0))}, "has gaps"),
        (THRESHOLDS(constraints=FAIR), {"y": Y * (X.sex == "m")}, "both classes in each group"),
        (THRESHOLDS(constraints=[GeDI("age")]), {}, "cannot honour GeDI"),
        (THRESHOLDS(constraints=[*FAIR, DIDI("region")]), {}, "one fairness constraint"),
        (THRESHOLDS(LinearSVC(), constraints=FAIR), {}, "no predict_proba"),
        (REDUCTION(constraints=[DIDI(["skill", "age"])]), {}, "up to 8 groups, not 16"),
        (REDUCTION(constraints=FAIR), {"y": X.skill}, "Only binary"),
        (REDUCTION(constraints=FAIR), {"sample_weight": X.age}, "counts each row once"),
        (REDUCTION(constraints=FAIR, threshold=0.3), {}, "its own thresholds"),
        (REDUCTION("linear", constraints=[Increasing("skill")]), {}, "no monotonic_cst"),
        (REDUCTION(KNeighborsClassifier(), constraints=FAIR), {}, "takes no sample_weight"),
        (REDUCTION(Ridge(), constraints=FAIR), {}, "needs a classifier"),
        (REDUCTION(constraints=FAIR, eps=0), {}, "eps"),
    ],
)
def test_what_fairlearn_cannot_take_is_refused_before_training(model, changes, message):
    with pytest.raises((InputError, UnsupportedError), match=message):
        model.check(**{"X": X, "y": Y} | changes)


def test_a_task_that_is_ranked_by_the_log_loss_skips_a_random_classifier():
    with pytest.raises(UnsupportedError, match="has no log_loss"):
        build_estimator(find_task("default-fair"), "exponentiated-gradient", {}, 0)


def test_a_sure_answer_scores_exactly_as_its_learners():
    model = ExponentiatedGradientClassifier("linear").fit(X, Y)
    assert score(model, X, Y)["accuracy"] == pytest.approx((model.predict(X) == Y).mean(), abs=1e-14)
