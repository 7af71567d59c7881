"""Profiles: how many folds to run and with which parameters."""

from collections.abc import Mapping
from typing import Any

from mt_bench.bench.methods import find_method
from mt_bench.constraints import Edgeworth
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.constraints.curvature import Curved
from mt_bench.datasets.task import N_FOLDS, Task
from mt_bench.errors import require_choice
from mt_bench.methods.mt.estimator import NETWORK_OPTIONS

PROFILES = ("quick", "standard", "thesis")
THESIS_VARIANTS = {"mt-0.01": 0.01, "mt-0.1": 0.1, "mt-1.0": 1.0}
_LARGE = 5000  # training rows from which batches grow and epochs shrink

Parameters = dict[str, Any]


def default_folds(profile: str) -> int:
    require_choice("profile", profile, PROFILES)
    return 1 if profile == "quick" else N_FOLDS


def variants(name: str, profile: str) -> list[tuple[str, str, Parameters]]:
    """What a method name stands for: (label, method, the parameters that the label implies)."""
    if name in THESIS_VARIANTS:
        return [(name, "mt", {"alpha": THESIS_VARIANTS[name]})]
    if name == "mt" and profile == "thesis":
        return [variant for label in THESIS_VARIANTS for variant in variants(label, profile)]
    return [(name, find_method(name).name, {})]


def parameters_for(task: Task, n_rows: int, method: str, profile: str, overrides: Mapping[str, Any]) -> Parameters:
    """The profile's parameters, under the task's own settings, under the user's `overrides`."""
    require_choice("profile", profile, PROFILES)
    table = _thesis(task) if profile == "thesis" else _standard(task, n_rows >= _LARGE)
    parameters = dict(table.get(method, {}))
    if profile == "quick":
        parameters |= _quick(n_rows >= _LARGE).get(method, {})
    if method in ("mt", "sbr"):
        parameters |= {"n_copies": task.copies, "n_random_rows": task.random_rows}
    if method == "mt" and profile != "thesis" and population_constraints(task.constraints):
        parameters["feedback"] = 0.5
    chosen = {**task.settings.get(method, {}), **overrides}
    if method == "mt" and chosen.get("estimator") is not None:
        parameters = {name: value for name, value in parameters.items() if name not in (*NETWORK_OPTIONS, "warm_start")}
    if method == "mt" and task.constraints and not shape_constraints(task.constraints):
        parameters |= _POPULATION["thesis" if profile == "thesis" else "ours"]
    return parameters | chosen


_POPULATION: dict[str, Parameters] = {
    "thesis": {"n_iter": 15, "beta": 1.0},
    "ours": {"n_iter": 15, "alpha": 1.0, "keep": "best"},
}


def _thesis(task: Task) -> dict[str, Parameters]:
    """The estimators' own defaults are the thesis's, but for these."""
    return {
        "mt": {"n_iter": 30 if task.problem == "regression" else 10, "min_delta_units": "labels"},
        # The thesis gives no rate, batch size or stopping rule for the lattice, so it has the MLP's.
        "lattice": {
            "lattice_size": 2,
            "n_keypoints": 25,
            "wrinkle": 1.0,
            "max_single_features": 8,
            "learning_rate": 1e-3,
            "cosine_decay": False,
            "batch_size": 32,
            "max_epochs": 1000,
            "patience": 50,
            "validation_fraction": 0.2,
        },
    }


def _standard(task: Task, large: bool) -> dict[str, Parameters]:
    warm = {"hidden": [64, 64], "learning_rate": 3e-3, "warm_start": True}
    if large:
        smooth = {"hidden": [64, 64], "activation": "silu", "weight_decay": 0.1}
        network = {**smooth, "learning_rate": 5e-3, "batch_size": 128}
        return {
            "mlp": {**network, "max_epochs": 60, "patience": 10},
            "sbr": {**network, "max_epochs": 15, "patience": 5},
            "mt": {**warm, **smooth, "alpha": 0.3, "n_iter": 5, "batch_size": 256, "max_epochs": 2, "keep": "best"},
        }
    mt = {**warm, "alpha": 1.0, "n_iter": 12, "batch_size": 64, "max_epochs": 15}
    if any(isinstance(constraint, Curved | Edgeworth) for constraint in task.constraints):
        # A projection changes second differences only a little, so these need more and smaller steps.
        mt |= {"alpha": 0.01, "n_iter": 25, "max_epochs": 8, "keep": "best"}
    network = {"hidden": [64, 64], "learning_rate": 5e-3, "weight_decay": 0.3, "batch_size": 64}
    return {"mlp": network, "sbr": network, "mt": mt}


def _quick(large: bool) -> dict[str, Parameters]:
    epochs = {"max_epochs": 6 if large else 150}
    return {
        "mlp": epochs,
        "sbr": epochs,
        "lattice": {"max_epochs": 20, "lattice_rank": 3} if large else {},
        "umnn": {"n_networks": 1, "max_epochs": 10 if large else 40},
        "flow": {"max_epochs": 30},
        "mt": {"n_iter": 4 if large else 8},
        "mt-adaptive": {"n_members": 1},
        "mt-guaranteed": {"n_members": 1},
    }
