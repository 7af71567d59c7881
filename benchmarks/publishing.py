"""Merging fresh results into a report's scores.csv, so that a method or a task can run again alone."""

from pathlib import Path

from mt_bench.errors import InputError
from mt_bench.reporting.published import SCORES_FILE, chosen, joined, read_scores, write_scores
from mt_bench.tracking.logged import Logged


def with_published(logged: Logged, folder: Path) -> Logged:
    """These results, and the published ones of every other method and task."""
    if not (folder / SCORES_FILE).exists():
        return logged
    fresh = {(job.label, job.task) for job in logged.jobs if job not in logged.missing}
    kept = chosen(read_scores(folder), lambda job: (job.label, job.task) not in fresh)
    digests = {result.job.task: result.job.digest for result in logged.results if result.job.digest}
    stale = [job for job in kept.jobs if job.digest and job.digest != digests.get(job.task, job.digest)]
    if stale:
        methods = ",".join(sorted({job.label for job in stale}))
        tasks = ",".join(sorted({job.task for job in stale}))
        raise InputError(
            f"Other data or folds are behind some scores in {folder}, so they cannot be ranked with these. "
            f"They are those of {methods} on {tasks}: add those methods to --methods."
        )
    return joined(chosen(logged, lambda job: (job.label, job.task) in fresh), kept)


def publish(logged: Logged, folder: Path) -> Logged:
    """Put these scores in place of their published ones. Return all that the file then holds, and the missing jobs."""
    logged = with_published(logged, folder)
    scores = read_scores(write_scores(logged, folder))
    scores.missing.extend(logged.missing)
    scores.origins.update({job.place: logged.origins[job.place] for job in logged.missing})
    return scores


def cpu_minutes(scores: Logged) -> float:
    """What the fits cost. Unlike the time on the clock, it does not depend on --jobs or on an interruption."""
    return sum(result.metrics.get("fit_cpu_seconds", 0) for result in scores.results) / 60


def made_by(target: str, scores: Logged) -> str:
    """The two sentences with which a report begins."""
    cost = f"Its {len(scores.results)} jobs spent {cpu_minutes(scores):.0f} CPU minutes on fitting."
    return f"Made by the command: make {target}. {cost}"
