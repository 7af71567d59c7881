"""The settings of Moving Targets under each profile, and the space that `tune` searches."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench.constraints import Edgeworth
from mt_bench.constraints.checks import population_constraints, rule_constraints, shape_constraints
from mt_bench.constraints.curvature import Curved
from mt_bench.estimators.dense_profiles import SMOOTH, augmentation, augmentation_space, network_space
from mt_bench.estimators.method import Parameters, Situation
from mt_bench.estimators.space import BOTH, Dimension, around
from mt_bench.methods.mt.options import NETWORK_OPTIONS
from mt_bench.training.master.problem import HARD_LOSSES, LOSSES


def settings(situation: Situation) -> Parameters:
    is_thesis = situation.profile == "thesis"
    parameters = _thesis_settings(situation) if is_thesis else _tuned_settings(situation)
    parameters |= augmentation(situation)
    if not is_thesis and _has_bounds(situation):
        parameters |= {"feedback": 1.0, "keep": "mix"}
    if not _uses_network(situation):
        for name in (*NETWORK_OPTIONS, "warm_start"):
            parameters.pop(name, None)
    if situation.constraints and not shape_constraints(situation.constraints):
        parameters["n_iter"] = 15
        parameters |= {"beta": 1.0} if is_thesis else {"alpha": 1.0}
    return parameters


def _has_bounds(situation: Situation) -> bool:
    return bool(population_constraints(situation.constraints) or rule_constraints(situation.constraints))


def _uses_network(situation: Situation) -> bool:
    return situation.given.get("estimator") is None


def _thesis_settings(situation: Situation) -> Parameters:
    """The estimator's own defaults are the thesis's, but for these and the record's `defaults`."""
    return {"n_iter": 30 if situation.problem == "regression" else 10, "min_delta_units": "labels", "inputs": "plain"}


def _tuned_settings(situation: Situation) -> Parameters:
    parameters: Parameters = {"hidden": [64, 64], "learning_rate": 3e-3, "warm_start": True, "validation_fraction": 0.2}
    if situation.is_large:
        parameters |= {**SMOOTH, "alpha": 0.3, "n_iter": 5, "batch_size": 256, "max_epochs": 2, "keep": "best"}
    else:
        parameters |= {"alpha": 1.0, "n_iter": 12, "batch_size": 64, "max_epochs": 15}

    has_second_differences = any(isinstance(constraint, Curved | Edgeworth) for constraint in situation.constraints)
    if has_second_differences and not situation.is_large:
        # A projection changes second differences only a little, so these need more and smaller steps.
        parameters |= {"alpha": 0.01, "n_iter": 25, "max_epochs": 8, "keep": "best"}
    elif _uses_network(situation) and not _has_bounds(situation):
        parameters |= _small_steps(situation)

    if not _has_bounds(situation):
        # Small steps keep the model near its first fit, so that fit's noise would stay in it.
        parameters["n_initial_fits"] = 3 if situation.is_large else 5

    if situation.profile == "quick":
        parameters["n_iter"] = 4 if situation.is_large else 8
    return parameters


def _small_steps(situation: Situation) -> Parameters:
    """The first fit has learnt what the labels hold. A large α would pass their noise on to the probes."""
    parameters = {"alpha": 0.03, "learning_rate": 5e-3, "weight_decay": 0.1, "cosine_decay": True, "keep": "last"}
    # The few iterations of "quick" do better with less noisy steps, or with longer ones.
    is_quick = situation.profile == "quick"
    if situation.is_large:
        return parameters | {"alpha": 0.01, "batch_size": 512 if is_quick else 128, "max_epochs": 1}
    return parameters | {"alpha": 0.1 if is_quick else 0.03, "max_epochs": 5}


def space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    classifies = situation.problem == "classification"
    has_shapes = bool(shape_constraints(situation.constraints))
    yield Dimension("alpha", low=0.003, high=10.0)
    yield Dimension("beta", low=0.01, high=1.0, switch="use_beta")
    yield around("n_iter", default)
    yield Dimension("initial_step", ("pretraining", "projection"))
    yield Dimension("master_loss", _master_losses(situation), first_is_auto=True)
    yield Dimension("keep", ("last", "best", "mix") if _has_bounds(situation) else ("last", "best"))
    if classifies:
        yield Dimension("use_probabilities", BOTH)
    if _has_bounds(situation):
        yield Dimension("feedback", (0.0, 0.25, 0.5, 1.0))
    if has_shapes:
        yield from augmentation_space(default)
    if has_shapes or situation.has_unlabelled_rows:
        yield Dimension("omega_learner", low=0.3, high=30.0)
        yield Dimension("omega_master", low=0.03, high=3.0)
        yield Dimension("weighting", ("pooled", "split"))
        yield Dimension("learner_weights", ("all", "infeasible"))
    if default["estimator"] is None:
        yield Dimension("warm_start", BOTH)
        yield Dimension("cosine_decay", BOTH)
        yield Dimension("learner_loss", ("cross_entropy", "mse") if classifies else ("mse", "mae"), first_is_auto=True)
        yield around("max_epochs", default, down=2, up=3)
        yield from network_space(default)


def _master_losses(situation: Situation) -> tuple[str, ...]:
    if situation.problem != "classification":
        return ("mse", "mae")
    if rule_constraints(situation.constraints):  # a rule binds probabilities
        return tuple(loss for loss in LOSSES if loss not in HARD_LOSSES)
    # Without shapes, "auto" depends on the rows' weights, and so is a choice of its own.
    return tuple(LOSSES) if shape_constraints(situation.constraints) else ("auto", *LOSSES)
