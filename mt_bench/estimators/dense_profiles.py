"""The settings and search dimensions that the dense networks share, so that none is given more room than another."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench.estimators.method import Parameters, Situation
from mt_bench.estimators.space import Dimension, around
from mt_bench.models.dense import ACTIVATIONS

LAYERS = ([32, 32], [64, 64], [128, 128], [64, 64, 64])  # few, because each shape is compiled anew
SMOOTH = {"hidden": [64, 64], "activation": "silu", "weight_decay": 0.1, "inputs": "curves"}  # for large tables


def stopped_network(situation: Situation, *, max_epochs: int, patience: int) -> Parameters:
    """A network that is stopped early. The two limits are for large tables. The thesis has the class's defaults."""
    if situation.profile == "thesis":
        return {"inputs": "plain"}
    if situation.is_large:
        epochs = 6 if situation.profile == "quick" else max_epochs
        return {**SMOOTH, "learning_rate": 5e-3, "batch_size": 128, "max_epochs": epochs, "patience": patience}
    parameters = {"hidden": [64, 64], "learning_rate": 5e-3, "weight_decay": 0.3, "batch_size": 64}
    if situation.profile == "quick":
        parameters["max_epochs"] = 150
    return parameters


def augmentation(situation: Situation) -> Parameters:
    return {"n_copies": situation.copies, "n_random_rows": situation.random_rows}


def network_space(default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("hidden", LAYERS)
    yield Dimension("activation", ACTIVATIONS)
    yield Dimension("inputs", ("robust", "curves"))
    yield Dimension("learning_rate", low=3e-4, high=2e-2)
    yield Dimension("weight_decay", low=1e-4, high=0.3)
    size = default["batch_size"]
    if size:
        yield Dimension("batch_size", (size, 2 * size, 4 * size))


def augmentation_space(default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("pairs", ("ground", "group", "all"))
    yield around("n_copies", default, up=1.5)
    yield Dimension("n_random_rows", low=20, high=300, switch="use_random_rows", off=0)
