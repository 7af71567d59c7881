"""From a request to a checked list of jobs."""

from collections.abc import Sequence
from dataclasses import dataclass

from mt_bench.bench import profiles
from mt_bench.bench.choices import Choice, choose_all
from mt_bench.bench.job import Job
from mt_bench.bench.profiles import build_estimator, default_methods
from mt_bench.bench.settings import Settings
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import Split, Task, count_folds
from mt_bench.errors import DataUnavailableError, InputError, UnsupportedError, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.method import Parameters

_MOST_FOLDS = 100


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    unavailable: dict[str, str]  # default tasks whose data is not at hand, and why


def make_plan(
    tasks: Sequence[str] | None,
    methods: Sequence[str] | None,
    profile: str,
    folds: int | None,
    seed: int,
    settings: Settings,
) -> Plan:
    """List the jobs, having loaded every task and checked every method's parameters against it."""
    default_folds = profiles.default_folds(profile)
    if folds is not None:
        require_number("--folds", folds, 1, whole=True)
    require_number("--seed", seed, 0, 2**32 - 1 - _MOST_FOLDS, whole=True)  # a job adds its fold's number to it
    wanted_folds = folds or default_folds or _MOST_FOLDS
    named_choices = choose_all(methods or (), profile)

    jobs = []
    unavailable = {}
    source_by_name: dict[str, str] = {}
    used_names = []  # the (task, method) pairs that a setting may be for
    most_folds = 1
    catalogue.load.cache_clear()
    for source in catalogue.expand(tasks or catalogue.DEFAULT_TASKS):
        try:
            task, split = catalogue.load(source)
        except DataUnavailableError as error:
            if tasks:
                raise
            task = catalogue.find_task(source)
            split = None
            unavailable[source] = str(error)
        first_source = source_by_name.setdefault(task.name, source)
        if first_source != source:
            raise InputError(f"{first_source} and {source} are both called {task.name!r}. Rename one of them.")
        digest = split.digest() if split else ""
        n_rows = len(split.X_train) if split else 0
        n_folds = min(wanted_folds, count_folds(split))
        most_folds = max(most_folds, count_folds(split))

        for choice in named_choices or choose_all(default_methods(task, profile), profile):
            parameters = chosen_parameters(task, n_rows, choice, profile, settings)
            if split:
                check(task, split, choice.source, parameters)  # a method that cannot do it is skipped when it runs
            if n_folds > 1:
                settings.require_not_tuned_on_test_rows(task.name, choice.name, choice.label)
            used_names += [(task.name, choice.name), (task.name, choice.label)]
            for fold in range(n_folds):
                job = Job(
                    source=source,
                    task=task.name,
                    method=choice.source,
                    label=choice.label,
                    parameters=parameters,
                    fold=fold,
                    seed=seed,
                    digest=digest,
                    metric=task.main_metric,
                )
                jobs.append(job)
    require_number("--folds", folds or 1, 1, most_folds, whole=True)
    settings.require_used(used_names)
    return Plan(jobs, unavailable)


def chosen_parameters(task: Task, n_rows: int, choice: Choice, profile: str, settings: Settings) -> Parameters:
    """The profile's parameters, with the user's settings and those that the choice's label fixes."""
    overrides = settings.overrides(task.name, choice.name, choice.label)
    clash = choice.implied.keys() & overrides.keys()
    if clash:
        raise InputError(
            f"{choice.label} fixes {clash.pop()}, so --set cannot change it. Use another profile and {choice.name}."
        )
    return profiles.parameters_for(task, n_rows, choice.source, profile, overrides) | choice.implied


def check(task: Task, split: Split, method: str, parameters: Parameters) -> str:
    """Raise for bad parameters or data. Return why the method cannot do the task, or "" if it can."""
    try:
        estimator = build_estimator(task, method, parameters, 0)
        if isinstance(estimator, ConstrainedEstimator):  # a density has no `check`
            task.check(estimator, split)
    except UnsupportedError as error:
        return str(error)
    except InputError as error:
        raise InputError(f"{method} on {task.name}: {error}") from None
    return ""
