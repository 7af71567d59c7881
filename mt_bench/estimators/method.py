"""A method's record: all that the harness, the tuner and the reports know about it."""

import importlib.util
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from mt_bench.constraints import Constraint
from mt_bench.errors import UnsupportedError
from mt_bench.estimators import sklearn_adapter, user_classes
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.space import Dimension
from mt_bench.estimators.support import look_up
from mt_bench.estimators.table import TableEstimator
from mt_bench.objectives.choice import ObjectiveChoice

Parameters = dict[str, Any]

_SET_BY_THE_HARNESS = ("constraints", "monotonic_cst", "random_state")
_LARGE = 5000  # training rows from which batches grow and epochs shrink


@dataclass(frozen=True)
class Situation:
    """What a method's settings and search space may depend on. `given` has the task's and the user's own settings."""

    problem: str
    constraints: tuple[Constraint, ...]
    profile: str
    n_rows: int
    copies: int
    random_rows: int
    has_unlabelled_rows: bool = False
    given: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_large(self) -> bool:
        return self.n_rows >= _LARGE


@dataclass(frozen=True)
class Method:
    """A module of `mt_bench.methods` offers one as `METHOD`. docs/extending.md explains each field."""

    name: str
    description: str
    _: KW_ONLY
    regressor: Any = None
    classifier: Any = None
    density: Any = None
    constrained: bool = True  # if not, it is a baseline: it gets no constraints, and is audited all the same
    settings: Callable[[Situation], Parameters] | None = None  # its parameters under the situation's profile
    space: Callable[[Situation, Mapping[str, Any]], Iterable[Dimension]] | None = None  # around these parameters
    defaults: Mapping[str, Any] = field(default_factory=dict)  # for what a job leaves open, over the class's own
    fixed: Mapping[str, Any] = field(default_factory=dict)  # what no setting can change
    variants: Mapping[str, Parameters] = field(default_factory=dict)  # further names; `thesis` runs all of them
    packages: tuple[str, ...] = ()  # that it imports late; without one, its jobs are skipped
    extra: str = ""  # of mt-bench, which installs those packages
    warm_up: Callable[[Mapping[str, Any]], Any] | None = None  # what a process loads once, which is not timed
    checkpoint_growth: float | None = 1.5  # a job scores iterations that are this factor apart: all at 1, none at None
    suites: tuple[str, ...] = ()  # the default lists that it is on
    position: int = 1000  # in lists and tables
    fit_rank: int | None = None  # by default, `fit` takes the lowest that can do the job

    def estimator_class(self, problem: str | None = None) -> Any:
        """The class for a kind of task or, without one, any of its classes."""
        kinds = {"regression": self.regressor, "classification": self.classifier, "density": self.density}
        if (found := kinds[problem] if problem else next(filter(None, kinds.values()))) is None:
            raise UnsupportedError(f"{self.name} does not do {problem} tasks.")
        return found

    def parameter_names(self, problem: str | None = None) -> list[str]:
        """What a setting may change, in the class for `problem` or else in any of them."""
        kinds = (
            [self.estimator_class(problem)]
            if problem
            else list(filter(None, (self.regressor, self.classifier, self.density)))
        )
        names = dict.fromkeys(name for kind in kinds for name in user_classes.parameter_names(kind))
        of_the_task = vars(ObjectiveChoice()) if getattr(self.estimator_class(problem), "objectives", ()) else ()
        # Another library's parameter may share a name with one of ours, as `positive` of a linear model does.
        of_the_table = [
            name for kind in kinds if issubclass(kind, ConstrainedEstimator) for name in kind.meaning_options
        ]
        taken = (*_SET_BY_THE_HARNESS, *self.fixed, *of_the_task, *of_the_table)
        return [name for name in names if name not in taken]

    def support_for(self, kind: type[Constraint]) -> str:
        if not self.constrained:
            return "unsupported"
        own = self.estimator_class()
        return (
            own.support_for(kind)
            if issubclass(own, ConstrainedEstimator)
            else look_up(sklearn_adapter.support_table(own), kind)
        )

    def unfitted(self, problem: str, parameters: Mapping[str, Any]) -> Any:
        """An instance of its own class."""
        if absent := [package for package in self.packages if importlib.util.find_spec(package) is None]:
            install = f'pip install "mt-bench[{self.extra}]"' if self.extra else f"pip install {absent[0]}"
            raise UnsupportedError(f"{self.name} needs the package {absent[0]}. Install it with: {install}")
        kind = self.estimator_class(problem)
        return user_classes.construct(kind, {**self.defaults, **parameters, **self.fixed}, problem)

    def build(
        self,
        problem: str,
        constraints: Iterable[Constraint],
        parameters: Mapping[str, Any],
        seed: int,
        objective: ObjectiveChoice | None = None,
    ) -> Any:
        """An unfitted estimator that reads any table, and takes a callback."""
        estimator = self.unfitted(problem, parameters)
        if "random_state" in estimator.get_params(deep=False):
            estimator.set_params(random_state=seed)
        if not isinstance(estimator, TableEstimator):
            estimator = sklearn_adapter.WRAPPERS[problem](estimator)
        if objective and not objective.is_plain:
            if objective.objective not in getattr(estimator, "objectives", ()):
                raise UnsupportedError(f"{self.name} does not take the objective {objective.objective}.")
            estimator.set_params(**objective.parameters)
        return estimator.set_params(constraints=list(constraints)) if self.constrained else estimator
