from dataclasses import dataclass

import numpy as np
import pytest

from mt_bench.models import dense
from mt_bench.models.kernels.networks import predict_crossed
from mt_bench.objectives import BinaryLogLoss, MulticlassLogLoss, SquaredError
from mt_bench.training.initial_weights import initial_weights
from mt_bench.training.numba.trainer import DenseTrainer
from mt_bench.training.tensorflow import loop
from mt_bench.training.tensorflow.backend import tensorflow
from mt_bench.training.tensorflow.dense import forward


@dataclass(frozen=True)
class Supervised(loop.TensorLoss):
    """The dense network, differentiated by TensorFlow."""

    activation: str
    row_loss: str
    padded = ("inputs",)

    def loss(self, parameters, batch):
        tf, scores, targets = tensorflow(), forward(parameters, batch["inputs"], self.activation), batch["targets"]
        classes = BinaryLogLoss if scores.shape[-1] == 1 else MulticlassLogLoss
        row_losses = {
            "mse": lambda: SquaredError.tensor_losses(tf, scores, targets),
            "mae": lambda: tf.reduce_sum(tf.abs(scores - targets), axis=1),
            "cross_entropy": lambda: classes.tensor_losses(tf, scores, targets),
            "brier": lambda: SquaredError.tensor_losses(tf, classes.tensor_outputs(tf, scores), targets),
        }[self.row_loss]()
        loss = tf.reduce_sum(batch["weight"] * row_losses)
        return loss, [loss]


def numpy_adam(weights, data, batches, rate, decay):
    """A linear model's Adam steps, written out by hand."""
    weights = np.append(weights[0], weights[1]).astype(float)
    inputs, mean, square = np.column_stack([data["inputs"], np.ones(len(data["inputs"]))]), 0, 0
    for time, batch in enumerate(batches, start=1):
        errors = inputs[batch] @ weights - data["targets"][batch, 0]
        gradient = 2 * inputs[batch].T @ (data["weight"][batch] * errors) / len(batch)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weights = (1 - rate * decay) * weights - rate * mean / (1 - 0.9**time) / np.sqrt(square / (1 - 0.999**time))
    return weights


@pytest.mark.parametrize("n_rows", [21, 1101], ids=["one chunk", "several chunks"])
def test_the_loop_takes_the_same_steps_as_adam_by_hand(n_rows):
    rng = np.random.default_rng(0)
    data = {
        "inputs": rng.normal(size=(n_rows, 3)),
        "targets": rng.normal(size=(n_rows, 1)),
        "weight": rng.random(n_rows),
    }
    start = initial_weights([3, 1], rng)
    objective = Supervised("relu", "mse")
    trainer = loop.Trainer(objective, start, np.random.default_rng(7), batch_size=8, rates=0.01, decays=0.5)
    trainer.epoch(data)
    trainer.epoch(data)
    shuffler = np.random.default_rng(7)
    batches = [batch for _ in range(2) for batch in np.split(shuffler.permutation(n_rows), range(8, n_rows, 8))]
    np.testing.assert_allclose(np.append(*trainer.parameters), numpy_adam(start, data, batches, 0.01, 0.5), atol=1e-4)


def test_tables_of_other_lengths_reuse_the_compilation():
    rng, misses = np.random.default_rng(0), []
    for n_rows in (5, 500):
        data = {"inputs": np.ones((n_rows, 3)), "targets": np.ones((n_rows, 1)), "weight": np.ones(n_rows)}
        start = initial_weights([3, 1], rng)
        loop.Trainer(Supervised("relu", "mse"), start, rng, batch_size=8, rates=1 / n_rows).epoch(data)
        misses.append(loop._compile.cache_info().misses)
    assert misses[0] == misses[1]


@pytest.mark.parametrize("activation", dense.ACTIVATIONS)
def test_numpy_and_the_kernel_predict_what_tensorflow_does(activation):
    rng = np.random.default_rng(0)
    weights = [w + rng.normal(size=w.shape).astype("f") for w in initial_weights([4, 8, 8, 2], rng)]
    inputs = rng.normal(size=(1500, 4)).astype("f")
    expected = forward(weights, tensorflow().constant(inputs), activation)
    np.testing.assert_allclose(dense.predict(weights, inputs, activation), expected, atol=1e-4)

    first_output = [*weights[:-2], weights[-2][:, :1], weights[-1][:1]]
    varied = np.array([True, False, True, False])
    crossed = predict_crossed(first_output, activation, inputs[:100], inputs[:100], varied)
    np.testing.assert_allclose(np.diagonal(crossed), expected[:100, 0], atol=1e-4)  # a row with its own point


@pytest.mark.parametrize(
    ("activation", "row_loss", "sizes"),
    [
        ("relu", "mse", [3, 19, 37, 1]),
        ("silu", "cross_entropy", [5, 12, 1]),
        ("tanh", "cross_entropy", [2, 6, 5, 4, 3]),
        ("silu", "brier", [1, 7, 3]),
        ("tanh", "brier", [4, 1, 1]),
        ("relu", "mae", [4, 1]),
    ],
)
def test_the_fused_kernel_takes_the_steps_that_automatic_differentiation_gives(activation, row_loss, sizes):
    rng = np.random.default_rng(0)
    inputs, weights = 3 * rng.normal(size=(45, sizes[0])), 2 * rng.random(45)
    targets = rng.dirichlet(np.ones(max(sizes[-1], 2)), size=45)[:, : sizes[-1]]
    start = initial_weights(sizes, rng)
    options = {"batch_size": 8, "decays": [0.5, 0.0] * (len(sizes) - 1)}
    fused = DenseTrainer(start, activation, row_loss, np.random.default_rng(1), rate=0.02, **options)
    traced = loop.Trainer(Supervised(activation, row_loss), start, np.random.default_rng(1), rates=0.02, **options)
    for factor in (1.0, 0.5, 0.2):
        (expected,) = traced.epoch({"inputs": inputs, "targets": targets, "weight": weights}, factor)
        assert fused.epoch(inputs, targets, weights, factor) == pytest.approx(expected, rel=1e-4)
    for ours, theirs in zip(fused.parameters, traced.parameters, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("activation", dense.ACTIVATIONS)
def test_the_fused_kernel_reports_divergence_and_refuses_the_wrong_width(activation):
    rng = np.random.default_rng(0)
    trainer = DenseTrainer(initial_weights([2, 4, 1], rng), activation, "mse", rng, batch_size=4, rate=0.1)
    with pytest.raises(ValueError, match="do not fit"):
        trainer.epoch(np.ones((8, 3)), np.ones((8, 1)), np.ones(8))
    with pytest.raises(FloatingPointError, match="diverged"):
        trainer.epoch(np.ones((8, 2)), np.full((8, 1), 3e38), np.ones(8))
