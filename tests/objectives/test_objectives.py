import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from sklearn.metrics import log_loss, mean_squared_error

from mt_bench.objectives import BinaryLogLoss, MulticlassLogLoss, SquaredError
from mt_bench.training.numba.trainer import DenseTrainer
from mt_bench.training.tensorflow.backend import tensorflow

LABELS = {
    SquaredError: lambda rng: 50 + 7 * rng.normal(size=30),
    BinaryLogLoss: lambda rng: rng.integers(2, size=30),
    MulticlassLogLoss: lambda rng: rng.integers(4, size=30),
}


@pytest.fixture(params=LABELS, ids=lambda kind: kind.__name__)
def case(request):
    rng = np.random.default_rng(0)
    labels, weights = LABELS[request.param](rng), 0.5 + rng.random(30)
    objective = request.param.fit(labels, weights)
    return objective, labels, objective.targets(labels), 2 * rng.normal(size=(30, objective.n_outputs)), weights


def test_the_loss_is_scikit_learns(case):
    objective, labels, targets, scores, _ = case
    theirs = (log_loss if objective.classifies else mean_squared_error)(labels, objective.predictions(scores))
    assert objective.row_losses(scores, targets).mean() * objective.unit**2 == pytest.approx(theirs)


def test_the_gradient_is_that_of_finite_differences(case):
    objective, _, targets, scores, _ = case
    numeric = approx_fprime(scores.ravel(), lambda flat: objective.row_losses(flat.reshape(30, -1), targets).sum())
    np.testing.assert_allclose(objective.gradient(scores, targets).ravel(), numeric, atol=1e-4)


def test_the_intercept_is_the_best_constant(case):
    objective, _, targets, _, weights = case

    def loss(constant):
        return weights @ objective.row_losses(np.tile(constant, (30, 1)), targets)

    assert loss(objective.intercept(targets, weights)) == pytest.approx(minimize(loss, np.ones(targets.shape[1])).fun)


def test_labels_and_outputs_survive_the_way_there_and_back(case):
    objective, labels, targets, scores, _ = case
    np.testing.assert_allclose(objective.labels(targets), labels)
    outputs = objective.outputs(scores)
    np.testing.assert_allclose(objective.outputs(objective.scores(outputs)), outputs)
    np.testing.assert_array_equal(objective.from_per_class(objective.per_class(outputs)), outputs)


def test_both_engines_compute_the_objectives_loss(case):
    objective, _, targets, scores, _ = case
    tf, expected = tensorflow(), objective.row_losses(scores, targets)
    np.testing.assert_allclose(objective.tensor_losses(tf, tf.constant(scores), tf.constant(targets)), expected)
    per_class = objective.per_class(objective.outputs(scores))
    np.testing.assert_allclose(objective.tensor_per_class(tf, tf.constant(scores)), per_class)
    identity = [np.eye(objective.n_outputs, dtype="f"), np.zeros(objective.n_outputs, "f")]
    trainer = DenseTrainer(identity, "relu", objective.kernel_loss, np.random.default_rng(0), batch_size=30, rate=1e-9)
    assert trainer.epoch(scores, targets, np.ones(30)) == pytest.approx(expected.mean(), rel=1e-5)
