"""Joining runs so that no row of a report mixes two settings of a method, or two versions of a task's data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mt_bench.bench.job import Job


@dataclass(frozen=True)
class Origin:
    """Where results come from, and the `--profile` and `--set` that they were asked for with."""

    name: str
    profile: str
    settings: str

    def settings_of(self, job: Job) -> str:
        """Those that can bear on the job: its method's own, and any settings file."""
        own = (f"{job.label}.", f"{job.label.partition('@')[0]}.", f"{job.method.rpartition(':')[2]}.")
        return " ".join(word for word in self.settings.split() if "=" not in word or word.startswith(own))


Run = tuple[Origin, Sequence[Job]]


def distinct_names(runs: Sequence[Run]) -> list[list[Job]]:
    """The runs' jobs. A task or a method that differs between the runs gets the name of its run added to its own."""
    tasks = _names(runs, lambda job: job.task, _same_data)
    runs = [
        (origin, [replace(job, task=own[job.task]) for job in jobs])
        for (origin, jobs), own in zip(runs, tasks, strict=True)
    ]
    labels = _names(runs, lambda job: job.label, _same_settings)
    return [[replace(job, label=own[job.label]) for job in jobs] for (_, jobs), own in zip(runs, labels, strict=True)]


def _names(
    runs: Sequence[Run], name_of: Callable[[Job], str], agree: Callable[[Run, Run], bool]
) -> list[dict[str, str]]:
    """For each run, its new names by the old ones. A run joins the first group with all of whose runs it agrees."""
    names: list[dict[str, str]] = [{} for _ in runs]
    for name in {name_of(job) for _, jobs in runs for job in jobs}:
        groups: list[dict[int, Run]] = []
        for at, (origin, jobs) in enumerate(runs):
            if own := [job for job in jobs if name_of(job) == name]:
                fitting = (group for group in groups if all(agree((origin, own), other) for other in group.values()))
                if (group := next(fitting, None)) is None:
                    groups.append(group := {})
                group[at] = (origin, own)
        for group in groups:
            for at in group:
                names[at][name] = name if len(groups) == 1 else f"{name} ({runs[min(group)][0].name})"
    return names


def _same_data(one: Run, other: Run) -> bool:
    """A job whose data was not at hand has no digest."""
    return len({(job.digest, job.metric) for job in (*one[1], *other[1]) if job.digest}) <= 1


def _same_settings(one: Run, other: Run) -> bool:
    """A profile gives each task parameters of its own, so without a task in common it is the requests that count."""
    first, second = ({job.task: _setting(job) for job in jobs} for _, jobs in (one, other))
    if shared := first.keys() & second.keys():
        return all(first[task] == second[task] for task in shared)
    return len({(origin.profile, origin.settings_of(jobs[0]), jobs[0].method) for origin, jobs in (one, other)}) == 1


def _setting(job: Job) -> tuple[str, Any]:
    return job.method, dict(job.parameters)
