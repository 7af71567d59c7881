"""The training loop, the master step, and mt-adaptive against the thesis's recipe."""

import functools

import numpy as np

from benchmarks import thesis
from benchmarks.case import Case
from benchmarks.recipe import keras_network, master_problem, osqp_alpha_step, seconds
from mt_bench._utils.arrays import Array
from mt_bench.bench.evaluation import FoldEvaluator
from mt_bench.bench.profiles import build_estimator
from mt_bench.bench.scores import score
from mt_bench.datasets import catalogue
from mt_bench.models import dense
from mt_bench.schema.encoding import encode
from mt_bench.training.initial_weights import initial_weights
from mt_bench.training.master.step import Master
from mt_bench.training.numba.trainer import DenseTrainer, load_kernel

_ITERATIONS = 10
_FEWEST_EPOCHS = 11


def _regression(
    n_rows: int, width: int, batch_size: int
) -> tuple[tuple[Array, Array, Array], list[Array], DenseTrainer]:
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(n_rows, width)).astype(np.float32)
    targets = (np.sin(2 * inputs[:, :1]) * inputs[:, 1:2] + 0.3 * rng.normal(size=(n_rows, 1))).astype(np.float32)
    weights = initial_weights([width, 128, 128, 1], rng)
    trainer = DenseTrainer(weights, "relu", "mse", rng, batch_size=batch_size, rate=1e-3)
    return (inputs, targets, np.ones(n_rows, np.float32)), weights, trainer


def loop() -> list[Case]:
    data, weights, trainer = _regression(16_000, 3, 32)
    network = keras_network(weights, classify=False)
    times = []
    ours = functools.partial(trainer.epoch, *data)
    theirs = functools.partial(network.fit, data[0], data[1], batch_size=32, verbose=0)
    for _ in range(6):  # in turns, so that both meet the same machine; the first epoch compiles
        times.append((seconds(ours), seconds(theirs)))
    losses = [
        np.mean((dense.predict(w, data[0], "relu") - data[1]) ** 2) for w in (trainer.parameters, network.get_weights())
    ]
    mine, other = np.median(times[1:], axis=0)
    note = f"MSE after six epochs from the same weights: {losses[0]:.4f} and {losses[1]:.4f}"
    return [Case("training loop, one epoch of 16,000 rows at batch 32", mine, "keras.fit", other, note)]


def matrix_rate() -> list[Case]:
    cases = []
    square = np.random.default_rng(0).random((1024, 1024), np.float32)
    for batch_size in (32, 256):
        data, _, trainer = _regression(65_536, 32, batch_size)
        trainer.epoch(*data)
        operations = 65_536 * (4 * 32 * 128 + 6 * 128 * 128 + 6 * 128)
        turns = [
            (seconds(functools.partial(trainer.epoch, *data)), seconds(lambda: square @ square, 5)) for _ in range(7)
        ]
        ours, product = np.median(turns, axis=0)
        rate = 2 * 1024**3 / product
        baseline = "its matrix products alone, at the float32 rate of a 1024×1024 product"
        cases.append(
            Case(
                f"share of the matrix-multiply rate, batch {batch_size}",
                ours,
                baseline,
                operations / rate,
                f"{rate / 1e9:.0f} GFLOP/s on one core",
            )
        )
    return cases


def master() -> list[Case]:
    problem, _, predictions = master_problem("law-partial")
    stars = Master(problem.feasible_set, problem.labels(), problem.prediction_weights(1.0, "pooled"))
    gap = np.abs(stars.alpha_step(predictions, 1.0).targets[:, 0] - osqp_alpha_step(problem, predictions, 1.0)).max()
    ours = seconds(lambda: stars.alpha_step(predictions, 1.0), 7)
    theirs = seconds(lambda: osqp_alpha_step(problem, predictions, 1.0), 3)
    return [
        Case(
            f"master step on law, {len(predictions):,} variables",
            ours,
            "OSQP, neighbouring pairs",
            theirs,
            f"answers differ by {gap:.0e}",
        )
    ]


def adaptive() -> list[Case]:
    """The recipe takes hours, so its time is extrapolated from timed batches and one timed master step.

    It is a lower bound: with a patience of 10, each of the 10 iterations trains for at least 11 epochs, and in
    practice for many more. The recipe's score is the thesis's best Moving Targets figure.
    """
    load_kernel()  # neither side is charged for loading its code
    cases = []
    published = thesis.published()["test_log_loss"]
    for name in ("law-full", "default-full"):
        task, split = catalogue.load(name)
        parts = FoldEvaluator(task, split, 0, blind=False).parts
        model = build_estimator(task, "mt-adaptive", {}, 0)
        ours = seconds(functools.partial(model.fit, parts["train"].X, parts["train"].y))

        problem, schema, predictions = master_problem(name)
        inputs = encode(schema, problem.augmented.rows[:32_000])
        network = keras_network(
            initial_weights([inputs.shape[1], 128, 128, 1], np.random.default_rng(0)), classify=True
        )
        per_row = (
            seconds(functools.partial(network.fit, inputs, predictions[:32_000], batch_size=32, verbose=0), 3) / 32_000
        )
        step = seconds(functools.partial(osqp_alpha_step, problem, predictions, 0.1))
        loss = score(model, split.X_test, split.y_test)["log_loss"]
        to_beat = published[name].filter(like="mt-").min()
        note = (
            f"test log loss {loss:.4f} against the published {to_beat:.4f}; "
            f"the baseline is a lower bound: {_ITERATIONS} times {_FEWEST_EPOCHS} epochs of "
            f"{len(predictions):,} rows at {1 / per_row:,.0f} a second and one OSQP step of {step:.1f} s"
        )
        theirs = _ITERATIONS * (_FEWEST_EPOCHS * len(predictions) * per_row + step)
        cases.append(Case(f"mt-adaptive on {name}, one fold", ours, "the thesis's recipe, extrapolated", theirs, note))
    return cases
