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
    by_default = profiles.default_folds(profile)
    if folds is not None:
        require_number("--folds", folds, 1, whole=True)
    require_number("--seed", seed, 0, 2**32 - 1 - _MOST_FOLDS, whole=True)
    named = choose_all(methods or (), profile)
    jobs, used, unavailable, sources = [], [], {}, dict[str, str]()
    most_folds = 1
    catalogue.load.cache_clear()
    for source in catalogue.expand(tasks or catalogue.DEFAULT_TASKS):
        try:
            task, split = catalogue.load(source)
            digest = split.digest()
        except DataUnavailableError as error:
            if tasks:
                raise
            task, split, digest, unavailable[source] = catalogue.find_task(source), None, "", str(error)
        if sources.setdefault(task.name, source) != source:
            raise InputError(f"{sources[task.name]} and {source} are both called {task.name!r}. Rename one of them.")
        n_folds = min(folds or by_default or _MOST_FOLDS, count_folds(split))
        most_folds = max(most_folds, count_folds(split))
        for choice in named or choose_all(default_methods(task, profile), profile):
            parameters = chosen_parameters(task, len(split.X_train) if split else 0, choice, profile, settings)
            if split:
                check(task, split, choice.source, parameters)
            if n_folds > 1:
                settings.require_not_tuned_on_test_rows(task.name, choice.name, choice.label)
            used += [(task.name, choice.name), (task.name, choice.label)]
            jobs += [
                Job(source, task.name, choice.source, choice.label, parameters, fold, seed, digest, task.main_metric)
                for fold in range(n_folds)
            ]
    require_number("--folds", folds or 1, 1, most_folds, whole=True)
    settings.require_used(used)
    return Plan(jobs, unavailable)


def chosen_parameters(task: Task, n_rows: int, choice: Choice, profile: str, settings: Settings) -> Parameters:
    overrides = settings.overrides(task.name, choice.name, choice.label)
    if clash := choice.implied.keys() & overrides.keys():
        raise InputError(
            f"{choice.label} fixes {clash.pop()}, so --set cannot change it. Use another profile and {choice.name}."
        )
    return profiles.parameters_for(task, n_rows, choice.source, profile, overrides) | choice.implied


def check(task: Task, split: Split, method: str, parameters: Parameters) -> str:
    """Raise for bad parameters or data. Return why the method cannot do the task, or "" if it can."""
    try:
        estimator = build_estimator(task, method, parameters, 0)
        if hasattr(estimator, "check"):
            task.check(estimator, split)
    except UnsupportedError as error:
        return str(error)
    except InputError as error:
        raise InputError(f"{method} on {task.name}: {error}") from None
    return ""
