import numpy as np
import pytest

from mt_bench.networks import dense, loop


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
    start = dense.initial_weights([3, 1], rng)
    objective = dense.Supervised("relu", "mse")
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
        start = dense.initial_weights([3, 1], rng)
        loop.Trainer(dense.Supervised("relu", "mse"), start, rng, batch_size=8, rates=1 / n_rows).epoch(data)
        misses.append(loop._compile.cache_info().misses)
    assert misses[0] == misses[1]


@pytest.mark.parametrize("activation", dense.ACTIVATIONS)
def test_numpy_predicts_what_tensorflow_trains(activation):
    rng = np.random.default_rng(0)
    weights = [w + rng.normal(size=w.shape).astype("f") for w in dense.initial_weights([4, 8, 8, 2], rng)]
    inputs = rng.normal(size=(1500, 4)).astype("f")
    expected = dense.forward(weights, dense.tensorflow().constant(inputs), activation)
    np.testing.assert_allclose(dense.predict(weights, inputs, activation), expected, atol=1e-4)
