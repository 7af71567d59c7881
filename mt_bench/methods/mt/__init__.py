"""The `mt` method: Moving Targets."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench.constraints import Edgeworth
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.constraints.curvature import Curved
from mt_bench.estimators.dense_profiles import (
    SMOOTH,
    augmentation,
    augmentation_space,
    network_space,
)
from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.space import BOTH, Dimension, around
from mt_bench.methods.mt.estimator import NETWORK_OPTIONS, MovingTargetsClassifier, MovingTargetsRegressor
from mt_bench.training.master.problem import LOSSES
from mt_bench.training.numba.trainer import load_kernel

__all__ = ["METHOD", "MovingTargetsClassifier", "MovingTargetsRegressor"]


def _settings(situation: Situation) -> Parameters:
    is_thesis, constraints = situation.profile == "thesis", situation.constraints
    parameters = (_thesis if is_thesis else _ours)(situation) | augmentation(situation)
    if not is_thesis and population_constraints(constraints):
        parameters["feedback"] = 0.5
    if situation.given.get("estimator") is not None:
        parameters = {name: value for name, value in parameters.items() if name not in (*NETWORK_OPTIONS, "warm_start")}
    if constraints and not shape_constraints(constraints):
        parameters |= {"n_iter": 15, "beta": 1.0} if is_thesis else {"n_iter": 15, "alpha": 1.0, "keep": "best"}
    return parameters


def _thesis(situation: Situation) -> Parameters:
    """The estimator's own defaults are the thesis's, but for these and the record's `defaults`."""
    return {"n_iter": 30 if situation.problem == "regression" else 10, "min_delta_units": "labels", "inputs": "plain"}


def _ours(situation: Situation) -> Parameters:
    constraints = situation.constraints
    parameters: Parameters = {"hidden": [64, 64], "learning_rate": 3e-3, "warm_start": True, "validation_fraction": 0.2}
    if situation.is_large:
        parameters |= {**SMOOTH, "alpha": 0.3, "n_iter": 5, "batch_size": 256, "max_epochs": 2, "keep": "best"}
    else:
        parameters |= {"alpha": 1.0, "n_iter": 12, "batch_size": 64, "max_epochs": 15}
    if not situation.is_large and any(isinstance(constraint, Curved | Edgeworth) for constraint in constraints):
        # A projection changes second differences only a little, so these need more and smaller steps.
        parameters |= {"alpha": 0.01, "n_iter": 25, "max_epochs": 8, "keep": "best"}
    elif situation.given.get("estimator") is None and not population_constraints(constraints):
        # The first fit has learnt what the labels hold. A large α would pass their noise on to the probes.
        parameters |= {"alpha": 0.03, "learning_rate": 5e-3, "weight_decay": 0.1, "cosine_decay": True, "keep": "last"}
        parameters |= {"alpha": 0.01, "batch_size": 128, "max_epochs": 1} if situation.is_large else {"max_epochs": 5}
        if situation.profile == "quick":  # few iterations do better with longer steps, or with less noisy ones
            parameters |= {"batch_size": 512} if situation.is_large else {"alpha": 0.3}
    if situation.profile == "quick":
        parameters["n_iter"] = 4 if situation.is_large else 8
    return parameters


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    classes, shapes = situation.problem == "classification", shape_constraints(situation.constraints)
    yield Dimension("alpha", low=0.003, high=10.0)
    yield Dimension("beta", low=0.01, high=1.0, switch="use_beta")
    yield around("n_iter", default)
    yield Dimension("initial_step", ("pretraining", "projection"))
    losses = ("auto", *LOSSES) if classes and not shapes else LOSSES if classes else LOSSES[:2]
    yield Dimension("master_loss", losses, first_is_auto=True)
    yield Dimension("keep", ("last", "best"))
    if classes:
        yield Dimension("use_probabilities", BOTH)
    if population_constraints(situation.constraints):
        yield Dimension("feedback", (0.0, 0.25, 0.5, 1.0))
    if shapes:
        yield from augmentation_space(default)
    if shapes or situation.has_unlabelled_rows:
        yield Dimension("omega_learner", low=0.3, high=30.0)
        yield Dimension("omega_master", low=0.03, high=3.0)
        yield Dimension("weighting", ("pooled", "split"))
        yield Dimension("learner_weights", ("all", "infeasible"))
    if default["estimator"] is None:
        yield Dimension("warm_start", BOTH)
        yield Dimension("cosine_decay", BOTH)
        yield Dimension("learner_loss", ("cross_entropy", "mse") if classes else ("mse", "mae"), first_is_auto=True)
        yield around("max_epochs", default, down=2, up=3)
        yield from network_space(default)


METHOD = Method(
    "mt",
    "Moving Targets",
    regressor=MovingTargetsRegressor,
    classifier=MovingTargetsClassifier,
    settings=_settings,
    space=_space,
    defaults={"feedback": 0.0, "keep": "last"},
    variants={f"mt-{alpha}": {"alpha": alpha} for alpha in (0.01, 0.1, 1.0)},
    warm_up=lambda parameters: parameters.get("estimator") is None and load_kernel(),
    checkpoint_growth=1,
    suites=("default", "default/thesis", "population", "population/thesis", "tune"),
    position=80,
    fit_rank=40,
)
