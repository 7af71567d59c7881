"""The lookup network's kernels, against NumPy and finite differences."""

import numpy as np
import pytest
from scipy.special import expit, log_softmax

from mt_bench.models.lookup import LookupNetworks
from mt_bench.training.adam import BETA_1
from mt_bench.training.lookup_cells import cells_for
from mt_bench.training.numba.lookup_trainer import Batches, Design, LookupTrainer
from mt_bench.training.numba.optimiser import MEANS, VALUES

SIGNS = np.array([1, -1, 0, 0, 1])


def some_inputs(rng, n_rows=60):
    """Skewed with gaps, nearly always zero, categories, plain, and a flag."""
    columns = [
        np.where(rng.random(n_rows) < 0.2, np.nan, rng.lognormal(size=n_rows)),
        rng.random(n_rows) * (rng.random(n_rows) < 0.3),
        rng.choice([0, 0, 0, 0, 1, 2, np.nan], n_rows),
        rng.normal(size=n_rows),
        rng.integers(2, size=n_rows),
    ]
    return np.column_stack(columns)


def plain_scores(cells, network, inputs):
    """The same network with `np.interp` and exact activations."""
    table, *later = (array.astype(float) for array in network.weights)
    layer = np.tile(later[0], (len(inputs), 1))
    for values, first, stop, n_knots in zip(inputs.T, cells.starts, cells.starts[1:], cells.n_knots, strict=False):
        if n_knots:
            knot_cells = slice(first, first + n_knots)
            lines = np.column_stack([np.interp(values, cells.knots[knot_cells], unit) for unit in table[knot_cells].T])
        else:
            lines = table[first + np.nan_to_num(values).astype(int)]
        layer += np.where(np.isnan(values)[:, None], table[stop - 1], lines)
    direct = layer[:, -len(later[-1]) :].copy()
    for depth, count in enumerate(network.n_monotone):
        free = np.maximum(layer, 0) if network.is_relu else layer * expit(layer)
        layer = np.where(np.arange(layer.shape[1]) < count, np.tanh(layer), free)
        if depth == 0:
            layer[:, -direct.shape[1] :] = direct
        layer = layer @ later[2 * depth + 1] + later[2 * depth + 2]
    return layer + direct


def new_trainer(rng, inputs, signs=SIGNS, n_outputs=1, loss="mse", **options):
    cells, shapes = cells_for(inputs, [2], 5, rng)
    design = Design(**{"hidden": (16, 6), "ramp_scale": 0.5, "weight_decay": 0.0, "recency": 0.0} | options)
    return cells, LookupTrainer(design, shapes, signs, np.zeros(n_outputs), loss, rng)


@pytest.mark.parametrize(
    ("loss", "n_outputs", "activation"),
    [("mse", 1, "silu"), ("cross_entropy", 1, "relu"), ("cross_entropy", 3, "tanh")],
)
def test_scores_match_numpy_and_gradients_match_finite_differences(loss, n_outputs, activation):
    rng = np.random.default_rng(0)
    inputs, weights = some_inputs(rng), rng.uniform(0.5, 1.5, 60)
    targets = rng.dirichlet(np.ones(n_outputs + (n_outputs == 1)), 60)[:, :n_outputs]
    cells, trainer = new_trainer(rng, inputs, SIGNS * 0, n_outputs, loss, activation=activation)
    trainer._state[VALUES] += rng.normal(0, 0.1, trainer._state.shape[1]).astype("f")
    start = trainer._state[VALUES].copy()

    def loss_at(parameters):
        trainer._state[VALUES] = parameters
        scores = plain_scores(cells, trainer.network(averaged=False), inputs)
        if loss == "mse":
            return np.mean(weights * (scores - targets)[:, 0] ** 2)
        if n_outputs == 1:
            return np.mean(weights * (np.logaddexp(0, scores) - targets * scores)[:, 0])
        return -np.mean(weights * (targets * log_softmax(scores, axis=1)).sum(axis=1))

    network = trainer.network(averaged=False)
    far = 3 * some_inputs(rng) ** [1, 1, 1, 3, 1] / [1, 1, 3, 1, 1]
    found = LookupNetworks(cells, (network,), np.ones(1)).predict(far)
    np.testing.assert_allclose(found, plain_scores(cells, network, far), atol=1e-5)

    assert trainer.step(cells.locate(inputs), targets, weights, np.arange(60)[None]) == pytest.approx(
        loss_at(start), 1e-4
    )
    gradient = trainer._state[MEANS] / (1 - BETA_1)
    for direction in rng.normal(0, 3e-5 if activation == "relu" else 1e-3, (8, len(start))):
        ahead, behind = (start + direction).astype("f"), (start - direction).astype("f")
        assert gradient @ (ahead - behind) == pytest.approx(loss_at(ahead) - loss_at(behind), rel=0.02, abs=2e-6)


@pytest.mark.parametrize("seed", range(12))
def test_random_weights_are_monotone_for_any_input_after_one_step(seed):
    rng = np.random.default_rng(seed)
    inputs, hidden = some_inputs(rng), tuple(rng.integers(1, 40, rng.integers(1, 4)).tolist())
    cells, trainer = new_trainer(rng, inputs, hidden=hidden, activation=["silu", "relu", "tanh"][seed % 3])
    trainer._state[VALUES] = rng.standard_cauchy(trainer._state.shape[1]).clip(-50, 50) * 0.3
    trainer.step(cells.locate(inputs), np.zeros((60, 1)), np.ones(60), np.arange(60)[None])
    model = LookupNetworks(cells, (trainer.network(),), np.ones(1))
    line = np.sort([*rng.normal(0, 2, 60), *cells.knots, -1e308, -1e9, 1e9, 1e308])
    for column in np.flatnonzero(SIGNS):
        probes = np.repeat(some_inputs(rng, 20) * [1e6, 1, 1, 5, 1], len(line), axis=0)
        probes[:, column] = np.tile(line, 20)
        scores = model.predict(probes).reshape(20, -1)
        assert (SIGNS[column] * np.diff(scores)).min() >= -1e-10 * np.abs(scores).max()
        assert np.ptp(scores, axis=1).max() > 0


def test_batches_visit_every_row_equally_often():
    batches = Batches(np.arange(5, 15), 4, np.random.default_rng(0))
    taken = np.concatenate([batches.take(count) for count in (1, 7, 2)], axis=None)
    assert np.bincount(taken)[5:].tolist() == [4] * 10
