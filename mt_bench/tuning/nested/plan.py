"""Which of a benchmark's jobs get a search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mt_bench._utils.words import listed
from mt_bench.bench.job import TUNED, Job, JobSearch
from mt_bench.bench.plan import check
from mt_bench.bench.settings import Settings
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import N_FOLDS
from mt_bench.errors import InputError, require_number
from mt_bench.estimators.method import Method
from mt_bench.estimators.registry import all_methods, find_method

INNER_FOLDS = 3


@dataclass(frozen=True)
class SearchFlags:
    """The flags of `run` that describe its searches. None stands for the default."""

    tune: int | None = None
    inner_folds: int | None = None
    max_violation: float | None = None
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        if self.tune is not None:
            require_number("--tune", self.tune, 1, whole=True)
        if self.inner_folds is not None:
            require_number("--inner-folds", self.inner_folds, 1, N_FOLDS, whole=True)
        if self.max_violation is not None:
            require_number("--max-violation", self.max_violation, 0)
        if self.max_seconds is not None:
            require_number("--max-seconds", self.max_seconds, 0, above=True)

    def search(self, trials: int, held: list[str]) -> JobSearch:
        return JobSearch(
            trials=trials,
            inner_folds=self.inner_folds or INNER_FOLDS,
            max_violation=self.max_violation,
            max_seconds=self.max_seconds,
            held=held,
        )


def with_searches(jobs: Sequence[Job], flags: SearchFlags, settings: Settings, say: Callable[[str], None]) -> list[Job]:
    """The jobs, each with its search if it has one. `say` gets a line about the methods that stay untuned."""
    first_folds: dict[tuple[str, str], Job] = {}  # a method's folds are all alike
    for job in jobs:
        if (job.task, job.label) not in first_folds:
            first_folds[job.task, job.label] = _with_search(job, flags, settings)
    _require_distinct_labels(first_folds)
    untuned = [job.label for job in first_folds.values() if not job.search]
    if flags.tune and len(untuned) == len(first_folds):
        tunable = ", ".join(name for name, method in all_methods().items() if method.space)
        raise InputError(
            f"--tune has no effect: there is no search space for {listed(dict.fromkeys(untuned))} on these tasks. Tune "
            f"one of {tunable}, or a class of your own that has one, such as search_space = {{'alpha': (0.01, 10.0)}}."
        )
    if flags.tune and untuned:
        say(f"Not tuned, for want of a search space: {', '.join(dict.fromkeys(untuned))}.")
    planned = [replace(first_folds[job.task, job.label], fold=job.fold) for job in jobs]
    return list({job.place: job for job in planned}.values())


def _with_search(job: Job, flags: SearchFlags, settings: Settings) -> Job:
    method = find_method(job.method)
    if method.tuned_form_of:
        tuned = _as_its_untuned_method(job, method, flags)
    elif flags.tune and _has_space(job, method):
        variant = method.variants.get(job.label.partition("@")[0], {})
        held = [*settings.overrides(job.task, method.name, job.label), *variant]
        tuned = replace(job, label=job.label + TUNED, search=flags.search(flags.tune, held))
    else:
        return job
    _require_searchable(tuned)
    return tuned


def _as_its_untuned_method(job: Job, method: Method, flags: SearchFlags) -> Job:
    """Its settings are those of the first trial, as they are for its estimator. So none of them is held."""
    parameters = dict(job.parameters)
    trials = parameters.pop("n_trials", flags.tune or method.estimator_class().n_trials)
    return replace(job, method=method.tuned_form_of, parameters=parameters, search=flags.search(trials, []))


def _has_space(job: Job, method: Method) -> bool:
    """A plug-in may declare one for only one of its classes. A density has no loss that a search could rank by."""
    from mt_bench.tuning.spaces import search_space  # it imports Optuna, which most runs do without

    if method.space is None or catalogue.find_task(job.source).problem == "density":
        return False
    if _will_be_skipped(job):
        return True
    task, split = catalogue.load(job.source)
    return bool(search_space(task, split, job.method, job.parameters).dimensions)


def _will_be_skipped(job: Job) -> bool:
    return not job.digest or bool(check(*catalogue.load(job.source), job.method, dict(job.parameters)))


def _require_searchable(job: Job) -> None:
    """Raise now what the search would raise when its turn comes."""
    from mt_bench.tuning.goals import chosen_budgets
    from mt_bench.tuning.spaces import required_space

    assert job.search is not None
    if not _will_be_skipped(job):
        task, split = catalogue.load(job.source)
        chosen_budgets(task, job.search["max_violation"])
        required_space(task, split, job, job.search["held"])


def _require_distinct_labels(first_folds: dict[tuple[str, str], Job]) -> None:
    """Under --tune, `lightgbm` takes the label of `lightgbm-tuned`. Where they are the same job, it runs once."""
    by_new_label: dict[tuple[str, str], Job] = {}
    for (task, old_label), job in first_folds.items():
        if by_new_label.setdefault((task, job.label), job) != job:
            untuned = old_label.removesuffix(TUNED)
            raise InputError(
                f"With --tune, {untuned} would be called {job.label}, like another of the methods. "
                f"Drop one of them, or give one a variant's name, such as {untuned}@other."
            )
