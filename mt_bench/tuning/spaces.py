"""Each method's search space on a task.

Whatever sets the cost of a fit (iterations, epochs, probes, batch size) ranges around the profile's value, and mlp,
sbr and mt share the dimensions of their network. So no method is given more room than another.
"""

import dataclasses
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from mt_bench.bench.methods import build_estimator, find_method
from mt_bench.bench.plan import check
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.datasets.task import Split, Task
from mt_bench.errors import InputError
from mt_bench.master.problem import LOSSES
from mt_bench.models.dense import ACTIVATIONS
from mt_bench.tuning.dimensions import Dimension, Space

Default = Mapping[str, Any]
_BOTH = (False, True)
_LAYERS = ([32, 32], [64, 64], [128, 128], [64, 64, 64])  # few, because each shape is compiled anew


def _around(name: str, default: Default, down: float = 3, up: float = 2) -> Dimension:
    value = default[name] or 1
    return Dimension(name, low=max(round(value / down), 1), high=max(round(value * up), 2))


def _network(default: Default) -> Iterator[Dimension]:
    yield Dimension("hidden", _LAYERS)
    yield Dimension("activation", ACTIVATIONS)
    yield Dimension("learning_rate", low=3e-4, high=2e-2)
    yield Dimension("weight_decay", low=1e-4, high=0.3)
    if size := default["batch_size"]:
        yield Dimension("batch_size", (size, 2 * size, 4 * size))


def _mlp(task: Task, default: Default) -> Iterator[Dimension]:
    yield from _network(default)
    yield _around("patience", default)


def _augmentation(task: Task, default: Default) -> Iterator[Dimension]:
    yield Dimension("pairs", ("ground", "group", "all"))
    yield _around("n_copies", default, up=1.5)
    yield Dimension("n_random_rows", low=20, high=300, switch="use_random_rows", off=0)


def _sbr(task: Task, default: Default) -> Iterator[Dimension]:
    shapes = shape_constraints(task.constraints)
    yield Dimension("penalty", low=0.01, high=100.0, switch="fixed_penalty")
    yield Dimension("dual_rate", low=1e-3, high=3.0, when={"penalty": [None]})
    if len(shapes) > 1:
        yield Dimension("per_constraint", _BOTH, when={"penalty": [None]})
    yield Dimension("violation_weight", low=1.0, high=100.0)
    if shapes:
        yield from _augmentation(task, default)
    yield from _mlp(task, default)


def _moving_targets(task: Task, default: Default) -> Iterator[Dimension]:
    classes, shapes = task.problem == "classification", shape_constraints(task.constraints)
    yield Dimension("alpha", low=0.01, high=10.0)
    yield Dimension("beta", low=0.01, high=1.0, switch="use_beta")
    yield _around("n_iter", default)
    yield Dimension("initial_step", ("pretraining", "projection"))
    yield Dimension("master_loss", ("auto", *LOSSES) if classes and not shapes else LOSSES if classes else LOSSES[:2])
    yield Dimension("keep", ("last", "best"))
    if classes:
        yield Dimension("use_probabilities", _BOTH)
    if population_constraints(task.constraints):
        yield Dimension("feedback", (0.0, 0.25, 0.5, 1.0))
    if shapes:
        yield from _augmentation(task, default)
    yield Dimension("omega_learner", low=0.3, high=30.0)
    yield Dimension("omega_master", low=0.03, high=3.0)
    yield Dimension("weighting", ("pooled", "split"))
    yield Dimension("learner_weights", ("all", "infeasible"))
    if default["estimator"] is None:
        yield Dimension("warm_start", _BOTH)
        yield Dimension("learner_loss", ("cross_entropy", "mse") if classes else ("mse", "mae"))
        yield _around("max_epochs", default, down=2, up=3)
        yield from _network(default)


def _adaptive(task: Task, default: Default) -> Iterator[Dimension]:
    if shape_constraints(task.constraints):
        yield Dimension("alpha", low=0.01, high=10.0)
        yield Dimension("n_anchors", low=16, high=256)
        yield _around("n_copies", default)
        yield _around("n_settling", default)
    yield _around("n_iter", default)
    yield _around("patience", default)
    yield Dimension("hidden", _LAYERS)
    yield Dimension("activation", ACTIVATIONS)
    yield Dimension("learning_rate", low=1e-3, high=3e-2)
    yield Dimension("weight_decay", low=0.01, high=3.0)


def _lattice(task: Task, default: Default) -> Iterator[Dimension]:
    yield Dimension("lattice_size", (2, 3, 5))
    yield Dimension("n_keypoints", (5, 10, 20, 40))
    yield Dimension("wrinkle", low=1e-4, high=3.0)
    yield Dimension("learning_rate", low=2e-3, high=0.2)
    yield Dimension("cosine_decay", _BOTH)


def _trees(task: Task, default: Default) -> Iterator[Dimension]:
    yield Dimension("learning_rate", low=0.02, high=0.4)
    yield Dimension("max_leaf_nodes", low=2, high=63)
    yield Dimension("min_samples_leaf", low=2, high=40)
    yield Dimension("l2_regularization", low=0.01, high=100.0)
    yield _around("patience", default)


def _umnn(task: Task, default: Default) -> Iterator[Dimension]:
    yield Dimension("hidden", ([16, 16], [32, 32], [64, 64], [32, 32, 32]))
    yield Dimension("learning_rate", low=1e-3, high=5e-2)
    yield Dimension("weight_decay", low=1e-4, high=1.0)
    yield _around("patience", default)


SPACES: dict[str, Callable[[Task, Default], Iterator[Dimension]]] = {
    "mlp": _mlp,
    "sbr": _sbr,
    "lattice": _lattice,
    "trees": _trees,
    "umnn": _umnn,
    "mt": _moving_targets,
    "mt-adaptive": _adaptive,
    "mt-guaranteed": _adaptive,
}
_ABOUT_UNLABELLED_ROWS = ("omega_learner", "omega_master", "weighting", "learner_weights")


def search_space(task: Task, split: Split, method: str, parameters: Default, held: Collection[str] = ()) -> Space:
    """The space around `parameters`, without the names in `held` and the choices that the task rules out."""
    given = build_estimator(task, method, parameters, 0).get_params(deep=False)
    default = json.loads(json.dumps({name: given[name] for name in find_method(method).parameter_names()}))
    if not shape_constraints(task.constraints) and split.y_train.notna().all():
        held = [*held, *_ABOUT_UNLABELLED_ROWS]
    dimensions = [d for d in SPACES[method](task, default) if d.name not in held]
    for dimension in dimensions:
        # Under its real name, the usual loss is not offered twice.
        if default[dimension.name] == "auto" and "auto" not in dimension.choices and dimension.name.endswith("_loss"):
            default[dimension.name] = dimension.choices[0]

    def is_allowed(name: str, choice: Any) -> bool:
        try:
            return not isinstance(choice, str) or not check(task, split, method, default | {name: choice})
        except InputError:
            return False

    narrowed = [dataclasses.replace(d, choices=[c for c in d.choices if is_allowed(d.name, c)]) for d in dimensions]
    widened = [dimension.holding(default[dimension.name]) for dimension in narrowed]
    return Space(default, [dimension for dimension in widened if len(dimension.choices) != 1])
