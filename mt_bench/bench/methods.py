"""The methods that a benchmark can run, and building one for a task."""

import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mt_bench.constraints import Constraint
from mt_bench.datasets.task import Task
from mt_bench.errors import UnsupportedError, unknown

DEFAULT_METHODS = ("constant", "mlp", "sbr", "lattice", "trees", "mt")
DENSITY_METHODS = ("flow", "gaussian", "mixture")
FIT_METHODS = ("mt-guaranteed", "trees", "mt-adaptive", "mt")  # `fit` takes the first that can do the job
_SET_BY_THE_HARNESS = ("self", "constraints", "random_state")


@dataclass(frozen=True)
class Method:
    """`home` is "module:Stem" in mt_bench.methods; a supervised method's classes add Regressor and Classifier.

    An unconstrained method is a baseline: it is given no constraints, and is audited against them all the same.
    """

    name: str
    description: str
    home: str
    constrained: bool = True
    density: bool = False
    fixed: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)  # for what a job leaves open, over the class's own

    def estimator_class(self, problem: str = "regression") -> Any:
        module, stem = self.home.split(":")
        suffix = "" if self.density else "Regressor" if problem == "regression" else "Classifier"
        return getattr(importlib.import_module(f"mt_bench.methods.{module}"), stem + suffix)

    def parameter_names(self) -> list[str]:
        names = inspect.signature(self.estimator_class().__init__).parameters
        return [name for name in names if name not in _SET_BY_THE_HARNESS and name not in self.fixed]

    def support_for(self, kind: type[Constraint]) -> str:
        return self.estimator_class().support_for(kind) if self.constrained else "unsupported"


METHODS = {
    method.name: method
    for method in (
        Method("constant", "The mean label", "constant:Constant", constrained=False),
        Method("linear", "Linear or logistic regression, unconstrained", "linear:Linear", constrained=False),
        Method("mlp", "A dense network, unconstrained", "mlp:MLP", constrained=False),
        Method("sbr", "Semantic-based regularisation with a Lagrangian dual", "sbr.estimator:SBR"),
        Method("lattice", "TensorFlow Lattice", "lattice.estimator:Lattice"),
        Method("trees", "scikit-learn's monotone gradient boosting", "trees:Trees"),
        Method("umnn", "Integral networks", "umnn.estimator:UMNN"),
        Method("mt", "Moving Targets", "mt.estimator:MovingTargets", defaults={"feedback": 0.0, "keep": "last"}),
        Method(
            "mt-adaptive",
            "Moving Targets with fresh probes and a warm learner",
            "mt_adaptive.estimator:AdaptiveMovingTargets",
        ),
        Method("mt-guaranteed", "mt-adaptive, rearranged to be exactly monotone", "mt_guaranteed:Guaranteed"),
        Method("flow", "A monotonic autoregressive flow", "flow:MonotonicFlow", constrained=False, density=True),
        Method("mixture", "A Gaussian mixture, sized by BIC", "mixture:Mixture", constrained=False, density=True),
        Method("gaussian", "A single Gaussian", "mixture:Mixture", False, True, fixed={"max_components": 1}),
    )
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]


def build_estimator(task: Task, method: str, parameters: Mapping[str, Any], seed: int) -> Any:
    """An unfitted estimator. `parameters` come from `profiles.parameters_for`."""
    found = find_method(method)
    if found.density != (task.problem == "density"):
        raise UnsupportedError(f"{method} does not do {task.problem} tasks.")
    estimator = found.estimator_class(task.problem)(**{**found.defaults, **parameters, **found.fixed})
    if found.constrained:
        estimator.set_params(constraints=list(task.constraints))
    return estimator.set_params(random_state=seed) if "random_state" in estimator.get_params() else estimator
