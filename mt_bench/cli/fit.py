"""`mt-bench fit`."""

import argparse
import copy
import dataclasses
import shlex
import time
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_bench.cli import options, table_options
from mt_bench.errors import InputError, UnsupportedError, require_number

if TYPE_CHECKING:
    from mt_bench.datasets.table_task import TableSpec, UserTable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a CSV, TSV, xlsx or Parquet file, or a task file")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict")
    table_options.add_directions(parser)
    parser.add_argument("--method", help="one from `mt-bench list` (default: mt-guaranteed, if it can do the job)")
    parser.add_argument("--model", type=Path, metavar="PATH", help="save the model here, as well as in MLflow")
    parser.add_argument("--register", metavar="NAME", help="register it in MLflow, to serve as models:/NAME/latest")
    parser.add_argument("--problem", choices=("regression", "classification"), help="default: inferred")
    parser.add_argument("--positive", metavar="CLASS", help="of two classes, the one whose probability is constrained")
    table_options.add_columns(parser, "--features", "use only these (default: all but ids and constants)")
    table_options.add_columns(parser, "--ignore", "leave these out")
    table_options.add_columns(parser, "--categorical", "these hold categories, even if they look like numbers")
    parser.add_argument("--test-size", type=float, metavar="SHARE", help="the share of rows held out (default: 0.2)")
    parser.add_argument("--profile", choices=("quick", "standard", "thesis"), default="standard")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seeds training, never the split")
    options.add_settings(parser)
    table_options.add_reading(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.cli import fit_summary
    from mt_bench.cli.console import say
    from mt_bench.datasets.table_task import read_table

    require_number("--seed", arguments.seed, 0, 2**32 - 1, whole=True)
    if arguments.register and not (
        arguments.register.isascii() and arguments.register.replace("-", "_").isidentifier()
    ):
        raise InputError(f"--register takes a name of letters, digits, - and _, not {arguments.register!r}.")
    spec = _spec(arguments)
    if arguments.model:
        table_options.require_output_file(arguments.model, arguments.data, spec.data)
    table = read_table(spec)
    method, parameters, estimator = _checked_estimator(table, arguments)
    notes = fit_summary.show_inferred(table)
    logged = {
        "data": spec.data,
        "data_digest": table.split.digest(),
        "target": table.origin.target,
        "problem": table.target.problem,
        "constraints": "; ".join(map(str, table.constraints)),
        "method": method,
        "profile": arguments.profile,
        "seed": arguments.seed,
        **{f"{method}.{name}": value for name, value in parameters.items()},
    }
    uri = _train_and_log(table, method, estimator, logged, notes, arguments)
    say(f"Serve it with: mlflow models serve --env-manager local -m {shlex.quote(uri)}")
    return 0


def _spec(arguments: argparse.Namespace) -> "TableSpec":
    """The flags, over the task file if there is one. Constraints and missing marks add to the file's."""
    from mt_bench.datasets.table_task import SplitRule, TableSpec

    spec = table_options.task_file_of(arguments.data)
    if spec is None and not arguments.target:
        raise InputError("Name the column to predict with --target, or give a task file.")
    spec = spec or TableSpec(arguments.data, arguments.target)
    given: dict[str, Any] = {name: getattr(arguments, name) for name in ("target", "problem", "positive")}
    given |= {name: tuple(getattr(arguments, name)) for name in ("features", "ignore", "categorical")}
    if arguments.test_size is not None:
        given["split"] = SplitRule(arguments.test_size, spec.split.seed)
    return dataclasses.replace(
        spec,
        constraints=(*spec.constraints, *table_options.directions(arguments)),
        reading=table_options.reading_options(arguments, spec.reading),
        **{name: value for name, value in given.items() if value},
    )


def _checked_estimator(table: "UserTable", arguments: argparse.Namespace) -> tuple[str, dict[str, Any], Any]:
    from mt_bench.bench.methods import FIT_METHODS, build_estimator
    from mt_bench.bench.profiles import parameters_for
    from mt_bench.bench.settings import Settings
    from mt_bench.cli.console import say

    settings, refusals = Settings.parse(arguments.set), []
    for method in [arguments.method] if arguments.method else FIT_METHODS:
        overrides = settings.overrides(table.name, method)
        parameters = parameters_for(table.task, len(table.split.X_train), method, arguments.profile, overrides)
        estimator = build_estimator(table.task, method, parameters, arguments.seed)
        try:
            estimator.check(table.split.X_train, table.split.y_train)
        except UnsupportedError as error:
            refusals.append(str(error))
            continue
        settings.require_used([(table.name, method)])
        if refusals:
            kept = all(estimator.support_of(constraint) == "guaranteed" for constraint in table.constraints)
            say(
                f"{FIT_METHODS[0]} cannot honour every constraint, so {method} is used. "
                f"It guarantees {'all' if kept else 'none'} of them."
            )
        return method, parameters, estimator
    hint = " Choose another --method; `mt-bench list` shows what each can honour."
    raise InputError(refusals[-1] + hint * bool(arguments.method))


def _train_and_log(
    table: "UserTable", method: str, estimator: Any, logged: dict[str, Any], notes: list[str], arguments: Any
) -> str:
    """Train, score, save and log. Return the model's MLflow URI."""
    from mt_bench.bench.methods import build_estimator
    from mt_bench.cli import fit_summary
    from mt_bench.cli.console import say
    from mt_bench.methods.common.bounds import MISSED_BOUND
    from mt_bench.tracking.keeping import kept_on_disk
    from mt_bench.tracking.models import log_model, register_model
    from mt_bench.tracking.parent import parent_run
    from mt_bench.tracking.recorder import PatientRecorder
    from mt_bench.tracking.store import open_store

    split, store = table.split, open_store()
    with parent_run(store, "fit", logged) as parent:
        recorder = PatientRecorder(store, parent.run_id)

        def watch(_: Any, record: dict[str, float]) -> None:
            recorder.step(int(record["step"]), {name: value for name, value in record.items() if name != "step"})

        say(f"Training {method} as run {parent.run_id} in {store.shown_uri}")
        started = time.perf_counter()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=MISSED_BOUND)  # the summary says so
            estimator.fit(split.X_train, split.y_train, callback=watch)
        seconds = time.perf_counter() - started
        table.label(labelled := copy.copy(estimator))  # the scores need the classes as they were in training
        with kept_on_disk(labelled, arguments.model, parent.run_id) as saved:
            free = build_estimator(dataclasses.replace(table.task, constraints=()), "trees", {}, arguments.seed)
            free.fit(split.X_train, split.y_train)
            ours, theirs = (fit_summary.held_out_figures(model, table) for model in (estimator, free))
            fit_summary.show_comparison(table, method, estimator, ours, theirs)
            if arguments.model and saved == arguments.model:
                say(f"Saved the model to {saved}")
            recorder.require_store()
            uri = log_model(store, parent.run_id, labelled, split.X_train)
            baseline = {f"unconstrained_{name}": value for name, value in theirs.items()}
            tags = {"mt_bench.model_uri": uri, "mt_bench.notes": "\n".join(notes)[:5000]}
            recorder.finish({"fit_seconds": seconds, **ours, **baseline}, tags)
            return register_model(store, parent.run_id, uri, arguments.register) if arguments.register else uri
