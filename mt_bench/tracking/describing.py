"""What people read in MLflow's UI: the names of runs and models, a run's description, and links."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from mt_bench._utils.words import escape_markdown, listed, markdown_table, number, percentage
from mt_bench.bench.job import Job
from mt_bench.bench.scores import SCORES
from mt_bench.tracking.faults import is_server
from mt_bench.tracking.store import LONGEST_TAG, Store

DESCRIPTION_TAG = "mlflow.note.content"
LOCAL_UI = "http://127.0.0.1:5000"


def job_name(job: Job) -> str:
    """The method leads, because the list of runs cuts a name short."""
    return f"{job.label} {job.task} {'all folds' if job.fold is None else f'fold {job.fold}'}"


def parent_name(command: str, count: int, parameters: Mapping[str, Any]) -> str:
    """Such as "run 3: mt and sbr on cars". The `count` tells two runs of the same command apart."""

    def few(key: str) -> str:
        names = str(parameters.get(key) or "").split(",")
        return listed(names) if len(names) <= 3 else f"{len(names)} {key}"

    who = parameters.get("name") or parameters.get("method") or few("methods")
    return f"{command} {count}: {who} on {parameters.get('target') or few('tasks')}"[:200]


def model_name(run_name: str) -> str:
    """Without the signs that MLflow refuses in it."""
    return re.sub(r"""[\s/:.%"']+""", "-", run_name)[:200]


def is_headline(metric: str) -> bool:
    """Whether it is a held-out score, or a violation there."""
    return metric.removeprefix("test_") in SCORES or not (
        metric.startswith(("train_", "val_", "fit_", "predict", "unconstrained_", "lightgbm_"))
    )


def headlines_first(metrics: Iterable[str]) -> list[str]:
    """A run's page lists its metrics in the order in which they were first logged."""
    return sorted(metrics, key=lambda name: (not is_headline(name), not name.startswith("test_")))


def description(lead: str, constraints: Sequence[str] = (), metrics: Mapping[str, float] | None = None) -> str:
    """Markdown for the top of a run's page, which shows three lines until it is unfolded."""
    parts, metrics = [escape_markdown(lead[:1500])], metrics or {}
    figures = [
        f"{escape_markdown(name)} **{(percentage if name == 'pct_violation' else number)(metrics[name])}**"
        for name in filter(is_headline, headlines_first(metrics))
    ]
    parts.append(f"Final model, on the test rows: {', '.join(figures)}." * bool(figures))
    parts.append(escape_markdown(f"Constraints: {listed(constraints, 20)}."[:1000]) * bool(constraints))
    return "\n\n".join(filter(None, parts))[:LONGEST_TAG]


def table_description(table: pd.DataFrame) -> str:
    """As many of its rows as a description can hold."""
    closing = "\n\nThe whole report is report.html, under Artifacts."
    return f"{markdown_table(table)}\n"[: LONGEST_TAG - len(closing)].rpartition("\n")[0] + closing


def link(store: Store, run_id: str | None = None) -> str:
    """To a run's page, or to the experiment's training runs: the UI's own first page is about traces."""
    address = os.environ.get("MT_BENCH_MLFLOW_UI") or (store.uri if is_server(store.uri) else LOCAL_UI)
    parts = urlsplit(address)
    root = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl().rstrip("/")
    return (
        f"{root}/#/experiments/{store.experiment_id}/runs"
        + f"/{run_id}" * bool(run_id)
        + "?workflowType=machine_learning"
    )


def invitation(store: Store, run_id: str | None = None) -> str:
    """A line that says where to look."""
    is_up = is_server(store.uri) or "MT_BENCH_MLFLOW_UI" in os.environ
    return f"In MLflow{'' if is_up else ', once `make ui` or `mlflow ui` is running'}: {link(store, run_id)}"
