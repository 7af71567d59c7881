"""Each kind of model gets the adapter that asks it in its own way, and only an unchanged one of ours is proved."""

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from mt_bench import TreesClassifier, TreesRegressor, audit
from mt_bench.constraints import Increasing
from mt_bench.errors import InputError
from mt_bench.models.adapters import as_predictor
from mt_bench.models.answers import answer_columns

X = pd.DataFrame({"x": np.linspace(0, 1, 60)})
LABELS = np.where(X.x > 0.5, "bad", "good")
RISING = [Increasing("x")]


def test_our_estimator_describes_itself_with_its_positive_class_last():
    model = TreesClassifier(constraints=RISING, positive="bad", threshold=0.3, favourable="good").fit(X, LABELS)
    predictor = as_predictor(model)
    assert predictor.provable is predictor
    assert predictor.classes.tolist() == ["good", "bad"]
    assert (predictor.threshold, predictor.favourable, predictor.input_names) == (0.3, "good", ["x"])

    answers = answer_columns(predictor, X)
    risks = model.predict_proba(X)[:, 0]
    assert risks[0] < 0.1 < 0.9 < risks[-1]
    assert answers["probability_bad"].tolist() == risks.tolist()
    assert answers["prediction"].tolist() == model.predict(X).tolist() == np.where(risks > 0.3, "bad", "good").tolist()


def test_what_another_model_does_not_say_is_none_or_empty():
    classifier = as_predictor(LogisticRegression().fit(X, LABELS))
    assert classifier.classifies
    assert (classifier.classes.tolist(), classifier.input_names) == (["bad", "good"], ["x"])

    function = as_predictor(lambda rows: 2 * rows["x"])
    assert function.outputs(X).tolist() == (2 * X.x).tolist()
    assert not (function.classifies or len(function.classes) or function.input_names or function.special)
    for other in (classifier, function):
        assert other.schema is other.objective is other.constraints is other.provable is other.threshold is None

    with pytest.raises(InputError, match="A str does not predict"):
        as_predictor("model.mtb")


class BentRows(TreesClassifier):
    def predict_rows(self, rows):
        probabilities = super().predict_rows(rows)
        return np.where(rows > 100, probabilities[:, ::-1], probabilities)


class BentReading(TreesClassifier):
    def rows_of(self, X):
        rows = super().rows_of(X)
        return np.where(rows > 100, 0, rows)


def with_bent_method(model):
    original = model.predict_proba
    model.predict_proba = lambda rows: original(rows.mask(rows > 100, 0))
    return model


@pytest.mark.parametrize(
    ("kind", "change"), [(BentRows, None), (BentReading, None), (TreesClassifier, with_bent_method)]
)
def test_a_changed_way_to_predict_is_asked_and_never_proved(kind, change):
    model = kind(constraints=RISING).fit(X, X.x > 0.5)
    if change:
        model = change(model)
    assert audit(model, X[:5]).verdict.tolist() == ["not refuted"]
    far = pd.DataFrame({"x": [0.0, 0.9, 50.0, 200.0]})
    assert audit(model, far, [Increasing("x")], reference=far).verdict.tolist() == ["refuted"]


def test_a_wrapper_lends_the_constraints_but_no_proof():
    model = TreesRegressor(constraints=RISING).fit(X, X.x)
    assert audit(model, X[:5]).verdict.tolist() == ["proved"]
    assert audit(FrozenEstimator(model), X[:5]).verdict.tolist() == ["not refuted"]


def test_a_subclass_chooses_its_own_classes_in_a_table_of_answers():
    class Cautious(TreesClassifier):
        def predict(self, X):
            return np.full(len(X), "bad")

    answers = answer_columns(as_predictor(Cautious().fit(X, LABELS)), X)
    assert set(answers["prediction"]) == {"bad"}


def test_an_offset_does_not_hide_a_changed_way_to_predict():
    model = TreesClassifier(constraints=RISING, random_state=0).fit(X, X.x > 0.5, offset=np.sin(np.arange(60)) / 9)
    assert audit(model, X[:5]).verdict.tolist() == ["proved"]
    assert audit(with_bent_method(model), X[:5]).verdict.tolist() == ["not refuted"]
