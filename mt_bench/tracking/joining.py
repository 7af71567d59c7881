"""Joining runs so that no row of a report mixes two settings of a method, or two versions of a task's data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mt_bench.bench.job import TUNED, Job


@dataclass(frozen=True)
class Origin:
    """Where results come from, and the `--profile` and `--set` that they were asked for with."""

    name: str
    profile: str
    settings: str

    def settings_of(self, job: Job) -> str:
        """The settings that can bear on the job: its method's own, and any settings file."""
        label = job.label.removesuffix(TUNED) if job.search else job.label
        method_names = (job.label, label, label.partition("@")[0], job.method.rpartition(":")[2])
        prefixes = tuple(f"{name}." for name in method_names)
        return " ".join(word for word in self.settings.split() if "=" not in word or word.startswith(prefixes))


class _Run(NamedTuple):
    origin: Origin
    jobs: Sequence[Job]


_Agreement = Callable[[_Run, _Run], bool]  # whether two runs mean the same by one task's or one method's name


def distinct_names(runs: Sequence[tuple[Origin, Sequence[Job]]]) -> list[list[Job]]:
    """The runs' jobs. A task or a method that differs between the runs gets the name of its run added to its own."""
    renamed = [_Run(origin, jobs) for origin, jobs in runs]
    renamed = _rename(renamed, "task", _same_data)
    renamed = _rename(renamed, "label", _same_settings)
    return [list(run.jobs) for run in renamed]


def _rename(runs: Sequence[_Run], field: str, agree: _Agreement) -> list[_Run]:
    """The runs, with this field of their jobs changed wherever they do not all agree on what it names."""
    new_names = {}  # by the run's position and the old name
    for name in {getattr(job, field) for run in runs for job in run.jobs}:
        narrowed = [_Run(run.origin, [job for job in run.jobs if getattr(job, field) == name]) for run in runs]
        groups = _agreeing_groups(narrowed, agree)
        for group in groups:
            first_run = runs[group[0]]
            for position in group:
                new_names[position, name] = name if len(groups) == 1 else f"{name} ({first_run.origin.name})"
    renamed = []
    for position, run in enumerate(runs):
        jobs = []
        for job in run.jobs:
            change: dict[str, Any] = {field: new_names[position, getattr(job, field)]}
            jobs.append(replace(job, **change))
        renamed.append(_Run(run.origin, jobs))
    return renamed


def _agreeing_groups(runs: Sequence[_Run], agree: _Agreement) -> list[list[int]]:
    """Groups of the positions of the runs that have jobs. Each joins the first group with all of which it agrees."""
    groups: list[list[int]] = []
    for position, run in enumerate(runs):
        if not run.jobs:
            continue
        for group in groups:
            if all(agree(run, runs[member]) for member in group):
                group.append(position)
                break
        else:
            groups.append([position])
    return groups


def _same_data(one: _Run, other: _Run) -> bool:
    """A job whose data was not at hand has no digest."""
    versions = {(job.digest, job.metric) for job in (*one.jobs, *other.jobs) if job.digest}
    return len(versions) <= 1


def _same_settings(one: _Run, other: _Run) -> bool:
    """A profile gives each task parameters of its own, so without a task in common it is the requests that count."""
    first = _settings_by_task(one)
    second = _settings_by_task(other)
    shared_tasks = first.keys() & second.keys()
    if shared_tasks:
        return all(first[task] == second[task] for task in shared_tasks)
    return _request(one) == _request(other)


def _settings_by_task(run: _Run) -> dict[str, tuple[Any, ...]]:
    return {job.task: (job.method, dict(job.parameters), job.search) for job in run.jobs}


def _request(run: _Run) -> tuple[Any, ...]:
    job = run.jobs[0]
    return run.origin.profile, run.origin.settings_of(job), job.method, job.search
