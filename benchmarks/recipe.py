"""The thesis's recipe, as the baseline: `keras.fit` at batch 32 and a general solver."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import osqp
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench.bench.evaluation import FoldEvaluator
from mt_bench.datasets import catalogue
from mt_bench.estimators.fit_metadata import FitMetadata
from mt_bench.methods.mt.estimator import MovingTargetsClassifier
from mt_bench.methods.mt.master_setup import AugmentedData
from mt_bench.schema.columns import Schema
from mt_bench.training.master.problem import Term, blend
from mt_bench.training.tensorflow.backend import tensorflow


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def keras_network(weights: list[Array], *, classify: bool) -> Any:
    keras = tensorflow().keras
    layers = [keras.layers.Dense(len(bias), activation="relu") for bias in weights[1:-2:2]]
    network = keras.Sequential([keras.Input(weights[0].shape[:1]), *layers, keras.layers.Dense(1)])
    network.set_weights(weights)
    network.compile(
        keras.optimizers.Adam(1e-3), keras.losses.BinaryCrossentropy(from_logits=True) if classify else "mse"
    )
    return network


def master_problem(name: str, *, whole: bool = False) -> tuple[AugmentedData, Schema, Array]:
    """A classification task's augmented first fold (or whole training set), with noisy predictions for it."""
    task, split = catalogue.load(name)
    train = FoldEvaluator(task, split, None if whole else 0, blind=True).parts["train"]
    rng = np.random.default_rng(0)
    model = MovingTargetsClassifier(constraints=task.constraints)
    data = model._prepare(train.X, train.y, FitMetadata())
    problem = AugmentedData.build(
        data, model.schema_, model.constraints_, rng, n_copies=task.copies, n_random_rows=0, pairs="group"
    )
    return problem, model.schema_, rng.random((len(problem.augmented.rows), 1))


def osqp_alpha_step(problem: AugmentedData, predictions: Array, alpha: float) -> Array:
    """OSQP called directly, at a tolerance of 1e-5, on neighbouring pairs."""
    goal = blend([problem.labels(), Term(predictions, problem.prediction_weights(1.0, "pooled") / alpha)])
    weights = goal.weights / goal.weights.mean()
    matrix = sparse.csc_matrix(problem.augmented.inequalities)
    solver = osqp.OSQP()
    count = matrix.shape[0]
    solver.setup(
        sparse.diags(weights, format="csc"),
        -weights * goal.reference[:, 0],
        matrix,
        np.full(count, -np.inf),
        np.zeros(count),
        eps_abs=1e-5,
        eps_rel=1e-5,
        verbose=False,
    )
    return np.asarray(solver.solve(raise_error=True).x)
