from math import log
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from mt_bench.bench.scores import calibration_error, score

pytestmark = pytest.mark.filterwarnings("error")


def regression(predictions, labels):
    return score(SimpleNamespace(predict=lambda X: X.p.to_numpy()), pd.DataFrame({"p": predictions}), pd.Series(labels))


def classification(probabilities, labels):
    X = pd.DataFrame(probabilities)
    model = SimpleNamespace(predict_proba=pd.DataFrame.to_numpy, classes_=np.array(list("abc")[: X.shape[1]]))
    return score(model, X, pd.Series(labels))


def test_regression_leaves_out_unlabelled_rows():
    assert regression([1, 2, 9, 4], [1, 3, None, 5]) == pytest.approx({"r2": 0.75, "mse": 2 / 3})


@pytest.mark.parametrize("size", [1, 3])
def test_constant_labels_are_met_or_missed(size):
    assert regression([2] * size, [2] * size) == {"r2": 1, "mse": 0}
    assert regression([4] * size, [2] * size) == {"r2": 0, "mse": 4}


def test_a_model_that_diverged_has_no_score():
    assert np.isnan(list(regression([np.nan, 1], [0, 1]).values())).all()
    assert np.isnan(list(classification([[np.nan, np.nan], [1, 0]], ["a", "b"]).values())).all()


def test_two_classes_with_an_unlabelled_row():
    found = classification([[0.8, 0.2], [0.4, 0.6], [0.5, 0.5], [0.7, 0.3]], ["a", "a", None, "b"])
    assert found == pytest.approx({"auc": 0.5, "accuracy": 1 / 3, "log_loss": -log(0.8 * 0.4 * 0.3) / 3})


def test_one_class_has_no_auc():
    assert classification([[0.8, 0.2]], ["a"]) == pytest.approx({"accuracy": 1, "log_loss": -log(0.8)})


def test_a_class_unseen_in_training_is_a_sure_miss():
    found = classification(np.float32([[0.1, 0.2, 0.7], [0.6, 0.3, 0.1]]), ["c", "new"])
    assert found == pytest.approx({"accuracy": 0.5, "log_loss": -log(0.7 * 1e-15) / 2})


def test_the_calibration_error_counts_both_directions_and_follows_the_weights():
    chances = np.random.default_rng(0).random(200_000)
    is_second = np.random.default_rng(1).random(200_000) < chances
    assert calibration_error({"chance": chances, "is_second": is_second}) < 0.005
    timid = {"chance": 0.25 + chances / 2, "is_second": is_second}
    assert calibration_error(timid) == pytest.approx(1 / 8, abs=0.005)  # the mean of |p − 1/2| / 2
    assert calibration_error(timid | {"weight": 1.0 * (chances > 0.8)}) == pytest.approx(0.2, abs=0.005)
