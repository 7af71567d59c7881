"""From a request to a checked list of jobs."""

from collections.abc import Sequence
from dataclasses import dataclass

from mt_bench.bench import profiles
from mt_bench.bench.job import Job
from mt_bench.bench.methods import DEFAULT_METHODS, DENSITY_METHODS, build_estimator
from mt_bench.bench.settings import Settings
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import N_FOLDS, Split, Task
from mt_bench.errors import DataUnavailableError, InputError, UnsupportedError, require_number

_THESIS_METHODS = ("mlp", "sbr", "lattice", "mt")


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    unavailable: dict[str, str]  # default tasks whose data is not at hand, and why


def default_methods(task: Task, profile: str) -> Sequence[str]:
    if task.problem == "density":
        return DENSITY_METHODS
    if "linear" in task.settings:
        return ("linear", "mt") if profile == "thesis" else ("linear", "mlp", "sbr", "mt")
    return _THESIS_METHODS if profile == "thesis" else DEFAULT_METHODS


def make_plan(
    tasks: Sequence[str] | None,
    methods: Sequence[str] | None,
    profile: str,
    folds: int | None,
    seed: int,
    settings: Settings,
) -> Plan:
    """List the jobs, having loaded every task and checked every method's parameters against it."""
    folds = profiles.default_folds(profile) if folds is None else folds
    require_number("--folds", folds, 1, N_FOLDS, whole=True)
    require_number("--seed", seed, 0, 2**32 - 1 - N_FOLDS, whole=True)
    for name in methods or ():
        profiles.variants(name, profile)
    jobs, unavailable, sources = [], {}, dict[str, str]()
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
        chosen = {
            v[0]: v for name in methods or default_methods(task, profile) for v in profiles.variants(name, profile)
        }
        for label, method, implied in chosen.values():
            overrides = settings.overrides(task.name, method, label)
            if clash := implied.keys() & overrides.keys():
                raise InputError(f"{label} fixes {clash.pop()}, so --set cannot change it. Use another profile and mt.")
            n_rows = len(split.X_train) if split else 0
            parameters = profiles.parameters_for(task, n_rows, method, profile, overrides) | implied
            if split:
                check(task, split, method, parameters)
            jobs += [
                Job(source, task.name, method, label, parameters, fold, seed, digest, task.main_metric)
                for fold in range(folds)
            ]
    settings.require_used((job.task, name) for job in jobs for name in (job.method, job.label))
    return Plan(jobs, unavailable)


def check(task: Task, split: Split, method: str, parameters: profiles.Parameters) -> str:
    """Raise for bad parameters or data. Return why the method cannot do the task, or "" if it can."""
    try:
        estimator = build_estimator(task, method, parameters, 0)
        if hasattr(estimator, "check"):
            estimator.check(split.X_train, split.y_train)
    except UnsupportedError as error:
        return str(error)
    except InputError as error:
        raise InputError(f"{method} on {task.name}: {error}") from None
    return ""
