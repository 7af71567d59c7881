"""What `tune` and `study` share: their storage, their parent run, Ctrl-C and resuming."""

import argparse
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_bench import interrupts
from mt_bench.cli import options
from mt_bench.errors import InputError
from mt_bench.files import require_writable_folder

if TYPE_CHECKING:
    from mt_bench.bench.executor import Executor
    from mt_bench.tracking.parent import Parent
    from mt_bench.tuning.storage import Storage

Request = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument(
        "--storage", metavar="URL", help="a SQLite file or a database URL (default: MT_BENCH_STORAGE, or optuna.db)"
    )
    parser.add_argument("--seed", type=int, metavar="S", help="seeds training and sampling (default: 0)")
    options.add_settings(parser)
    options.add_execution(parser)
    options.add_output(parser, output)


def command_line(words: Sequence[str], arguments: argparse.Namespace, flags: Sequence[str]) -> str:
    """The command again, with only the flags that decide its results."""
    words = ["mt-bench", *words]
    for name in flags:
        value, flag = getattr(arguments, name), f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif isinstance(value, list):
            words += [flag, *(value if name == "set" else [",".join(value)])] if value else []
        elif value is not None and value is not False:
            words += [flag, str(value)]
    return shlex.join(words)


@dataclass
class Finished:
    """All trials have ended, and the parent run and the executor are still open. `failures` fail the run."""

    parent: "Parent"
    executor: "Executor"
    results: Sequence[Any]  # one for each study
    request: Request
    output: Path
    failures: int = 0


@contextmanager
def run_searches(
    command: str,
    arguments: argparse.Namespace,
    plan_flags: Sequence[str],
    plan: Callable[[argparse.Namespace], Request],
    build: Callable[["Storage", Request], Sequence[Any]],
) -> Iterator[Finished]:
    """`plan` gives the request that --resume finds again, with its `jobs`, `parameters` and `output`."""
    from mt_bench.bench.executor import make_executor
    from mt_bench.cli.console import progress, say

    if arguments.resume and (given := [name for name in plan_flags if getattr(arguments, name) not in (None, [])]):
        flag = given[0].replace("_", "-")
        raise InputError(f"--resume finishes the run as it was planned, so it cannot take --{flag}. Drop that flag.")
    with closing(make_executor(arguments.jobs, arguments.scheduler, _warm_up)) as executor:
        request = None if arguments.resume else plan(arguments)
        from mt_bench.databases import shown_url
        from mt_bench.tracking.jobs import require_reachable
        from mt_bench.tracking.parent import parent_run, reopen
        from mt_bench.tracking.store import open_store
        from mt_bench.tuning.coordinator import Coordinator
        from mt_bench.tuning.storage import open_storage, storage_faults

        resumed = None
        if request is None:
            resumed, request = reopen(open_store(create=False), arguments.resume, command)
        output = arguments.output or Path(request["output"])
        require_writable_folder(output)
        url = _storage_url(arguments.storage, request.get("storage"))
        store = resumed.store if resumed else open_store()
        storage = open_storage(url, create=not resumed)
        with storage_faults(url):
            with interrupts.held():
                searches = build(storage, request)
            names = [search.study.study_name for search in searches]
            if resumed and (names != request["studies"] or any(search.note for search in searches)):
                notes = " ".join(search.note for search in searches).strip()
                raise InputError(f"Run {resumed.run_id} was planned for other studies. Start a new run. {notes}")
            require_reachable(store, executor, [search.job for search in searches])
            request |= {"storage": shown_url(url), "studies": names, "output": str(output)}
            with parent_run(store, command, request["parameters"], request, resumed) as parent, closing(executor):
                say(f"Run {parent.run_id} in {store.shown_uri}, with its studies in {shown_url(url)}")
                coordinator = Coordinator(parent, searches, executor)
                with interrupts.held():
                    coordinator.requeue_stale()
                    _say_what_is_reused(searches)
                    remaining = sum(search.remaining(parent.run_id) for search in searches)
                with progress("Trials", remaining) as advance:
                    coordinator.run(advance)
                with interrupts.held():
                    finished = Finished(parent, executor, [search.result() for search in searches], request, output)
                yield finished
    if finished.failures:
        parent.store.end(parent.run_id, "FAILED")


def _storage_url(given: str | None, logged: str | None) -> str:
    """The flag, else the storage of the run that is resumed, else the variable, else optuna.db."""
    from mt_bench import databases
    from mt_bench.tracking.store import tracking_uri
    from mt_bench.tuning.storage import storage_url

    if not given and logged and databases.HIDDEN not in logged:
        given = logged
    given = given or os.environ.get("MT_BENCH_STORAGE")
    if not given and logged:
        raise InputError(f"The password of {logged} was not logged. Set MT_BENCH_STORAGE, or give --storage again.")
    # `mlflow run` works in the project's folder, which may be a temporary clone, so stay beside its database.
    if not given and "MLFLOW_RUN_ID" in os.environ and (beside := databases.sqlite_path(tracking_uri())):
        given = str(beside.with_name("optuna.db"))
    url = storage_url(given)
    if databases.same_database(url, tracking_uri()):
        raise InputError(f"{databases.shown_url(url)} is the MLflow store. {databases.SHARED} Give --storage another.")
    return url


def _say_what_is_reused(searches: Sequence[Any]) -> None:
    from mt_bench.cli.console import say
    from mt_bench.tracking.code import reuse_note

    afresh = "To start afresh, run the command without --resume and give --storage a new file."
    for search in searches:
        stale = reuse_note(search.code_digests(), f"trials of {search.study.study_name}", afresh)
        for note in filter(None, (search.note, stale)):
            say(note)


def _warm_up() -> None:
    import mt_bench.tracking.trials  # noqa: F401
