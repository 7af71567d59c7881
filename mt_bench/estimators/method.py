"""A method's record: all that the harness, the tuner and the reports know about it."""

import importlib.util
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from mt_bench._utils.docstrings import shares_parameters
from mt_bench.constraints import Constraint, FairnessConstraint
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
    """What a method's settings and search space may depend on.

    Parameters
    ----------
    problem : {"regression", "classification", "density"}
        The kind of task.
    constraints : tuple of Constraint
        The task's constraints.
    profile : {"quick", "standard", "thesis"}
        How much to spend on a fit.
    n_rows : int
        The number of training rows.
    copies : int
        The number of probes for each row and constraint that the task asks for.
    random_rows : int
        The number of random unlabelled rows that the task asks for.
    has_unlabelled_rows : bool, default=False
        Whether some training rows have no label.
    given : dict, optional
        The task's and the user's own settings. They override whatever the method chooses.

    Attributes
    ----------
    is_large : bool
        Whether there are at least 5,000 rows, from which batches usually grow and epochs shrink.

    Examples
    --------
    >>> from mt_bench.methods import Situation
    >>> def settings(situation):
    ...     return {"batch_size": 256 if situation.is_large else 32}
    >>> settings(Situation("regression", (), "standard", n_rows=20_000, copies=5, random_rows=0))
    {'batch_size': 256}
    """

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
    """All that the benchmark, the tuner and the reports know about a method.

    A module of `mt_bench.methods` offers one as `METHOD`, and a plug-in may be one.

    Parameters
    ----------
    name : str
        Its name in commands. A built-in method's module has this name, with _ for -.
    description : str
        One line for lists and reports.
    regressor : type, optional
        Its class for regression. Tasks of a kind for which it has no class are skipped.
    classifier : type, optional
        Its class for classification.
    density : type, optional
        Its class for density estimation.
    constrained : bool, default=True
        False for a baseline, which is not told the constraints, and is audited all the same.
    settings : callable, optional
        A function from a `Situation` to the parameters under its profile.
    space : callable, optional
        A function from a `Situation` and those parameters to each `Dimension` that `tune` and `run --tune` search.
    tuned_form_of : str, default=""
        The name of another method. A benchmark then runs this one as that one under `--tune`, for as many trials as
        its parameter `n_trials` says.
    defaults : dict, optional
        Parameters that replace the class's own defaults, where a job leaves them open.
    fixed : dict, optional
        Parameters that no setting may change.
    variants : dict, optional
        Further names, each with its parameters. The "thesis" profile runs them all.
    packages : tuple of str, default=()
        The packages that it imports late. If one is missing, its jobs are skipped.
    extra : str, default=""
        The extra of mt-bench that installs those packages.
    warm_up : callable, optional
        It gets a job's parameters, and loads what a process needs once, so that no job's time includes that.
    checkpoint_growth : float or None, default=1.5
        The factor between the iterations that a job scores: 1 for all of them, or None where the method reports
        something other than iterations, such as the folds of a bag.
    suites : tuple of str, default=()
        The default lists that it is on.
    position : int, default=1000
        Its place in lists and tables.
    fit_rank : int, optional
        By default, `fit` takes the method of the lowest rank that can do the job, and none that has no rank.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from mt_bench.methods import Method
    >>> method = Method("ridge", "Ridge regression", regressor=Ridge, constrained=False, defaults={"alpha": 2.0})
    >>> method.unfitted("regression", {"fit_intercept": False})
    Ridge(alpha=2.0, fit_intercept=False)
    """

    name: str
    description: str
    _: KW_ONLY
    regressor: Any = None
    classifier: Any = None
    density: Any = None
    constrained: bool = True
    settings: Callable[[Situation], Parameters] | None = None
    space: Callable[[Situation, Mapping[str, Any]], Iterable[Dimension]] | None = None
    tuned_form_of: str = ""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    variants: Mapping[str, Parameters] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    extra: str = ""
    warm_up: Callable[[Mapping[str, Any]], Any] | None = None
    checkpoint_growth: float | None = 1.5
    suites: tuple[str, ...] = ()
    position: int = 1000
    fit_rank: int | None = None

    @property
    def _classes(self) -> dict[str, Any]:
        """By the kind of task, for the kinds that it does."""
        classes = {"regression": self.regressor, "classification": self.classifier, "density": self.density}
        return {problem: kind for problem, kind in classes.items() if kind is not None}

    def estimator_class(self, problem: str | None = None) -> Any:
        """Give the class for a kind of task.

        Parameters
        ----------
        problem : {"regression", "classification", "density"}, optional
            The kind of task. The default is the first of these that the method does.

        Returns
        -------
        type
            The class. If the method has none, `UnsupportedError` is raised.
        """
        if not problem:
            return next(iter(self._classes.values()))
        if problem not in self._classes:
            raise UnsupportedError(f"{self.name} does not do {problem} tasks.")
        return self._classes[problem]

    def parameter_names(self, problem: str | None = None) -> list[str]:
        """List the parameters that a setting may change.

        Parameters
        ----------
        problem : {"regression", "classification", "density"}, optional
            The kind of task. By default, the parameters of all the method's classes are listed.

        Returns
        -------
        list of str
            The names, without those that the task, the table or the method itself decides.
        """
        kinds = [self.estimator_class(problem)] if problem else list(self._classes.values())
        reserved = {*_SET_BY_THE_HARNESS, *self.fixed}
        if getattr(kinds[0], "objectives", ()):
            reserved.update(vars(ObjectiveChoice()))
        names = []
        for kind in kinds:
            names += user_classes.parameter_names(kind)
            # Another library's parameter may share a name with one of these, as `positive` of a linear model does.
            if issubclass(kind, ConstrainedEstimator):
                reserved.update(kind.meaning_options)
        return [name for name in dict.fromkeys(names) if name not in reserved]

    def support_for(self, kind: type[Constraint]) -> str:
        """Say what the method does with a kind of constraint, under its default options.

        Parameters
        ----------
        kind : type
            A class of `mt_bench.constraints`, or one of your own.

        Returns
        -------
        {"guaranteed", "encouraged", "unsupported"}
            A guarantee holds for every input, by construction.
        """
        if not self.constrained:
            return "unsupported"
        estimator_class = self.estimator_class()
        if issubclass(estimator_class, ConstrainedEstimator):
            return estimator_class.support_for(kind)
        return look_up(sklearn_adapter.support_table(estimator_class), kind)

    def unfitted(self, problem: str, parameters: Mapping[str, Any]) -> Any:
        """Make an instance of the method's own class.

        Parameters
        ----------
        problem : {"regression", "classification", "density"}
            The kind of task.
        parameters : dict
            Its settings, which override `defaults` but not `fixed`.

        Returns
        -------
        estimator
            The instance. If one of the `packages` is missing, `UnsupportedError` is raised.
        """
        for package in self.packages:
            if importlib.util.find_spec(package) is None:
                install = f'pip install "mt-bench[{self.extra}]"' if self.extra else f"pip install {package}"
                raise UnsupportedError(f"{self.name} needs the package {package}. Install it with: {install}")
        kind = self.estimator_class(problem)
        return user_classes.construct(kind, {**self.defaults, **parameters, **self.fixed}, problem)

    @shares_parameters(unfitted.__doc__)
    def build(
        self,
        problem: str,
        constraints: Iterable[Constraint],
        parameters: Mapping[str, Any],
        seed: int,
        objective: ObjectiveChoice | None = None,
    ) -> Any:
        """Make the estimator for a job.

        Parameters
        ----------
        constraints : list of Constraint
            The task's constraints. A baseline does not get them.
        seed : int
            Its `random_state`, if it has one.
        objective : ObjectiveChoice, optional
            The task's objective. The default is squared error or the log loss.

        Returns
        -------
        estimator
            An unfitted estimator that reads any table and takes a callback. Another library's is wrapped to do so.
        """
        estimator = self.unfitted(problem, parameters)
        if "random_state" in estimator.get_params(deep=False):
            estimator.set_params(random_state=seed)
        is_outside = not isinstance(estimator, TableEstimator)
        if is_outside:
            estimator = sklearn_adapter.WRAPPERS[problem](estimator)
        if objective and not objective.is_plain:
            if not (isinstance(estimator, ConstrainedEstimator) and objective.objective in estimator.objectives):
                raise UnsupportedError(f"{self.name} does not take the objective {objective.objective}.")
            estimator.set_params(**objective.parameters)
        if self.constrained:
            estimator.set_params(constraints=list(constraints))
        elif is_outside and problem != "density" and sklearn_adapter.takes_protected(estimator.estimator):
            # The wrapper needs these to find the columns. The plug-in learns of no bound.
            estimator.set_params(constraints=[one for one in constraints if isinstance(one, FairnessConstraint)])
        return estimator
