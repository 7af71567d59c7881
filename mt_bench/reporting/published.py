"""scores.csv: all that a later run needs to be ranked among these results, with no MLflow store."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.resampling import blocks_of
from mt_bench.bench.job import Job, Result
from mt_bench.bench.scores import SCORES
from mt_bench.errors import InputError
from mt_bench.reporting.comparison import PUBLISHED_BLOCKS, loss_shares
from mt_bench.reporting.document import read_csv, write_csv
from mt_bench.tracking.joining import Origin
from mt_bench.tracking.logged import Logged

SCORES_FILE = "scores.csv"
SCORES_FORMAT = 1
PUBLISHED = "published"
_BLOCKS = ("block_unit", "block_losses")
_TEXTS = ("method", "task", "status", "reason", "metric", "digest", "profile", "settings", "parameters", *_BLOCKS)
_WHOLE = ("fold", "seed", "format")
_MOST_BYTES = 200_000_000


def write_scores(logged: Logged, folder: Path) -> Path:
    """A line for each job. Its `block_losses`, in `block_unit`s, add up to its loss, and pair it with any other."""
    results = sorted(logged.results, key=lambda result: result.job.label)
    table = pd.DataFrame([_line(result, logged) for result in results])
    long_columns_last = sorted(table, key=lambda name: name in _BLOCKS)
    write_csv(table[long_columns_last], folder / SCORES_FILE)
    return folder / SCORES_FILE


def _line(result: Result, logged: Logged) -> dict[str, Any]:
    job = result.job
    origin = logged.origins[job.place]
    return {
        "method": job.label,
        "task": job.task,
        "fold": job.fold,
        "seed": job.seed,
        "status": result.status,
        **{name: f"{value:.7g}" for name, value in result.metrics.items() if _is_published(name, result)},
        "metric": job.metric,
        "digest": job.digest,
        "profile": origin.profile,
        "settings": origin.settings_of(job),
        "parameters": json.dumps(job.parameters),
        "reason": result.reason,
        "format": SCORES_FORMAT,
        **_block_losses(logged.losses.get(job.place), job.metric),
    }


def _is_published(metric: str, result: Result) -> bool:
    """Whether a ranking can need it. Of the training rows, that is only how they stand to a population's bound."""
    if metric.startswith("train_"):
        return metric == "train_bounds_missed" or metric.removeprefix("train_") in result.metrics
    return not metric.startswith("val_")


def _block_losses(rows: pd.DataFrame | None, metric: str) -> dict[str, str]:
    """Whole numbers of up to four digits keep the file small."""
    if rows is None or metric == "auc":
        return dict.fromkeys(_BLOCKS, "")
    shares = loss_shares(rows, metric)
    if not np.isfinite(shares).all():
        return dict.fromkeys(_BLOCKS, "")
    blocks = rows["block"] if "block" in rows else blocks_of(rows["row"].to_numpy(), PUBLISHED_BLOCKS)
    sums = np.bincount(blocks, shares, PUBLISHED_BLOCKS)
    unit = np.abs(sums).max() / 9999 or 1.0
    return {"block_unit": f"{unit:.7g}", "block_losses": " ".join(f"{count:.0f}" for count in sums / unit)}


def read_scores(place: Path) -> Logged:
    """From a scores.csv, or the folder that holds one."""
    path = place / SCORES_FILE if place.is_dir() else place
    fix = f"Give the folder of a report, or its {SCORES_FILE} as mt-bench wrote it."
    if not path.is_file():
        raise InputError(f"There is no file {path}. {fix}")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is larger than {_MOST_BYTES // 10**6} MB. {fix}")
    try:
        table = read_csv(path)
        absent = [name for name in (*_TEXTS, *_WHOLE) if name not in table]
        if absent:
            raise ValueError(f"it has no column {absent[0]!r}")
        if table.empty:
            raise ValueError("it has no rows")
        if table["format"].astype(int).max() <= SCORES_FORMAT:
            return _logged(table.to_dict("records"))
    except (ValueError, OSError) as error:
        raise InputError(f"Cannot read the scores in {path}: {str(error).strip().rstrip('.')}. {fix}") from None
    raise InputError(f"{path} was written by a newer release. Upgrade mt-bench.")


def _logged(lines: list[Any]) -> Logged:
    logged = Logged([], [], {})
    for line in lines:
        job = _job(line)
        metrics = {name: float(text) for name, text in line.items() if text and name not in (*_TEXTS, *_WHOLE)}
        shares = np.array(line["block_losses"].split(), float) * float(line["block_unit"] or 0)
        is_known = job.metric in SCORES and line["status"] in ("ok", "skipped", "failed")
        if not is_known or len(shares) not in (0, PUBLISHED_BLOCKS) or job.place in logged.origins:
            raise ValueError(f"the line of {job.name} is damaged or repeated")
        logged.results.append(Result(job, line["status"], line["reason"], metrics))
        logged.origins[job.place] = Origin(PUBLISHED, line["profile"], line["settings"])
        if len(shares):
            logged.losses[job.place] = pd.DataFrame({"block": np.arange(PUBLISHED_BLOCKS), "share": shares})
    return logged


def _job(line: dict[str, str]) -> Job:
    return Job(
        source="",
        task=line["task"],
        method=line["method"],
        label=line["method"],
        parameters=json.loads(line["parameters"]),
        fold=int(line["fold"]),
        seed=int(line["seed"]),
        digest=line["digest"],
        metric=line["metric"],
    )


def require_comparable(published: Logged, jobs: Sequence[Job], place: Path) -> None:
    theirs = {result.job.task: result.job for result in published.results if result.job.digest}
    shared = [job for job in jobs if job.task in theirs]
    if not shared:
        raise InputError(f"{place} has results for {', '.join(theirs)}, and none for your tasks. Run one of those.")
    for job in shared:
        if job.digest and (job.digest, job.metric) != (theirs[job.task].digest, theirs[job.task].metric):
            raise InputError(
                f"The data, folds or metric of {job.task} differ from those behind {place}, so the scores cannot be "
                "compared. Leave that task out, or use the release and the files that made those results."
            )


def chosen(logged: Logged, wanted: Callable[[Job], bool]) -> Logged:
    results = [result for result in logged.results if wanted(result.job)]
    return replace(logged, results=results, missing=[job for job in logged.missing if wanted(job)])


def joined(ours: Logged, published: Logged) -> Logged:
    """Both together. A published method that we ran on the same task is kept apart from ours, under another name."""
    taken = {(job.label, job.task) for job in ours.jobs}
    results = list(ours.results)
    losses = dict(ours.losses)
    origins = dict(ours.origins)
    for result in published.results:
        old = result.job
        job = replace(old, label=f"{old.label} ({PUBLISHED})") if (old.label, old.task) in taken else old
        results.append(replace(result, job=job))
        origins[job.place] = published.origins[old.place]
        if old.place in published.losses:
            losses[job.place] = published.losses[old.place]
    return replace(ours, results=results, losses=losses, origins=origins)


def among_published(ours: Logged, published: Logged) -> Logged:
    """Our results, and the published ones of the same tasks and folds."""
    folds = {(job.task, job.fold) for job in ours.jobs}
    return joined(ours, chosen(published, lambda job: (job.task, job.fold) in folds))
