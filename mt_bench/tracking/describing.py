"""What people read in MLflow's UI: the names of runs and models, a run's description, and links."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from mt_bench._utils.words import escape_markdown, listed, markdown_table, number, percentage
from mt_bench.bench.job import Job
from mt_bench.bench.scores import SCORES
from mt_bench.tracking.faults import is_server
from mt_bench.tracking.store import LONGEST_TAG, Store

LOCAL_UI = "http://127.0.0.1:5000"
_LONGEST_NAME = 200
_PADDING = "\u2003\u2060"  # MLflow pads no cells. The second, invisible character keeps the space from being trimmed
# Of metrics.
_SECONDARY_PREFIXES = ("train_", "val_", "fit_", "search_", "predict", "unconstrained_", "lightgbm_", "without_shapes_")


def job_name(job: Job) -> str:
    """The method leads, because the list of runs cuts a name short."""
    fold = "all folds" if job.fold is None else f"fold {job.fold}"
    return f"{job.label} {job.task} {fold}"


def parent_name(command: str, count: int, parameters: Mapping[str, Any]) -> str:
    """Such as "run 3: mt and sbr on cars". The `count` tells two runs of the same command apart."""

    def names_or_count(key: str) -> str:
        names = str(parameters.get(key) or "").split(",")
        return listed(names) if len(names) <= 3 else f"{len(names)} {key}"

    if command == "monitor":
        return f"monitor {count}: {Path(parameters['model']).name} on {Path(parameters['data']).name}"[:_LONGEST_NAME]
    methods = parameters.get("name") or parameters.get("method") or names_or_count("methods")
    tasks = parameters.get("target") or names_or_count("tasks")
    return f"{command} {count}: {methods} on {tasks}"[:_LONGEST_NAME]


def model_name(run_name: str) -> str:
    """The run's name without the characters that MLflow refuses in a model's."""
    return re.sub(r"""[\s/:.%"']+""", "-", run_name)[:_LONGEST_NAME]


def is_headline(metric: str) -> bool:
    """Whether the metric is a held-out score, or a violation there."""
    return metric.removeprefix("test_") in SCORES or not metric.startswith(_SECONDARY_PREFIXES)


def headlines_first(metrics: Iterable[str]) -> list[str]:
    """A run's page lists its metrics in the order in which they were first logged."""
    return sorted(metrics, key=lambda name: (not is_headline(name), not name.startswith("test_")))


def description(
    lead: str,
    constraints: Sequence[str] = (),
    metrics: Mapping[str, float] | None = None,
    links: Mapping[str, str] | None = None,
) -> str:
    """Markdown for the top of a run's page, which shows three lines until it is unfolded."""
    linked = " · ".join(f"[{words}](<{address}>)" for words, address in (links or {}).items())
    paragraphs = [f"{escape_markdown(lead[:1500])} {linked}".strip()]
    figures = _headline_figures(metrics or {})
    if figures:
        paragraphs.append(f"Final model, on the test rows: {', '.join(figures)}.")
    if constraints:
        paragraphs.append(escape_markdown(f"Constraints: {listed(constraints, 20)}."[:1000]))
    return "\n\n".join(filter(None, paragraphs))[:LONGEST_TAG]


def _headline_figures(metrics: Mapping[str, float]) -> list[str]:
    figures = []
    for name in headlines_first(metrics):
        if is_headline(name):
            figures.append(f"{escape_markdown(name)} **{number(metrics[name])}**{_unit(name, metrics)}")
    return figures


def _unit(name: str, metrics: Mapping[str, float]) -> str:
    if name == "pct_violation":
        return f" ({percentage(metrics[name])} of the checks)"
    if name in ("avg_violation", "max_violation"):
        return " (as a probability)" if "test_accuracy" in metrics else " (in the target's units)"
    return ""


def table_description(lead: str, table: pd.DataFrame, caption: str, report: str) -> str:
    """Markdown with as many of the table's rows as a description can hold. `report` is that page's address."""
    opening = description(lead, links={"Open the report": report}) + "\n\n"
    closing = "\n\n" + escape_markdown(caption)
    padded = markdown_table(table).replace(" | ", f"{_PADDING} | ").replace(f"---{_PADDING}", "---")
    shortened = f"{padded}\n"[: LONGEST_TAG - len(opening) - len(closing)]
    whole_rows = shortened.rpartition("\n")[0]
    return opening + whole_rows + closing


def link(store: Store, run_id: str | None = None, artifact: str = "") -> str:
    """The address of a run's page or of one of its files, or else of the experiment's training runs.

    The UI's own first page is about traces.
    """
    page = f"experiments/{store.experiment_id}/runs"
    if run_id:
        page += f"/{run_id}"
    if artifact:
        page += f"/artifacts/{artifact}"
    return f"{_ui_address(store)}/#/{page}?workflowType=machine_learning"


def _ui_address(store: Store) -> str:
    """Without the user's name, the password and the query, any of which may be secret."""
    default = store.uri if is_server(store.uri) else LOCAL_UI
    address = urlsplit(os.environ.get("MT_BENCH_MLFLOW_UI") or default)
    host = address.netloc.rpartition("@")[2]
    return address._replace(netloc=host, query="", fragment="").geturl().rstrip("/")


def invitation(store: Store, run_id: str | None = None) -> str:
    """A line that says where to see the results in MLflow."""
    if is_server(store.uri) or "MT_BENCH_MLFLOW_UI" in os.environ:
        return f"In MLflow: {link(store, run_id)}"
    return f"In MLflow, once `make ui` or `mlflow ui` is running: {link(store, run_id)}"
