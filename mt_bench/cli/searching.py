"""What `tune` and `study` share: their storage, their parent run, Ctrl-C and resuming."""

import argparse
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_bench.cli import options
from mt_bench.errors import InputError
from mt_bench.files import require_writable_folder

if TYPE_CHECKING:
    from mt_bench.bench.executor import Executor
    from mt_bench.tracking.parent import Parent
    from mt_bench.tuning.storage import Storage

Request = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument("--storage", metavar="URL", help="a SQLite file or a database URL (default: optuna.db)")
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
    searches: Sequence[Any]
    request: Request
    output: Path
    check_interrupt: Callable[[], None]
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
    from mt_bench.cli.interrupts import interruptible

    if arguments.resume and (given := [name for name in plan_flags if getattr(arguments, name) not in (None, [])]):
        flag = given[0].replace("_", "-")
        raise InputError(f"--resume finishes the run as it was planned, so it cannot take --{flag}. Drop that flag.")
    parent = None
    with (
        interruptible(lambda: parent and f"mt-bench {command} --resume {parent.run_id}") as check_interrupt,
        closing(make_executor(arguments.jobs, arguments.scheduler, _warm_up)) as executor,
    ):
        request = None if arguments.resume else plan(arguments)
        from mt_bench.tracking.jobs import require_reachable
        from mt_bench.tracking.parent import parent_run, reopen
        from mt_bench.tracking.store import open_store
        from mt_bench.tuning.coordinator import Coordinator
        from mt_bench.tuning.storage import HIDDEN, open_storage, shown_url, storage_url

        store, resumed = open_store(create=not arguments.resume), None
        if request is None:
            resumed, request = reopen(store, arguments.resume, command)
            if HIDDEN in request["storage"] and not arguments.storage:
                raise InputError(f"The password of {request['storage']} was not logged. Give --storage again.")
        output = arguments.output or Path(request["output"])
        require_writable_folder(output)
        url = storage_url(arguments.storage or request.get("storage") or _default_storage(store.uri))
        searches = build(open_storage(url, create=not resumed), request)
        names = [search.study.study_name for search in searches]
        if resumed and (names != request["studies"] or any(search.note for search in searches)):
            notes = " ".join(search.note for search in searches).strip()
            raise InputError(f"Run {resumed.run_id} was planned for other studies. Start a new run. {notes}")
        require_reachable(store, executor, [search.job for search in searches])
        request |= {"storage": shown_url(url), "studies": names, "output": str(output)}
        with parent_run(store, command, request["parameters"], request, resumed) as parent, closing(executor):
            say(f"Run {parent.run_id} in {store.shown_uri}, with its studies in {shown_url(url)}")
            for search in searches:
                if search.note:
                    say(search.note)
            coordinator = Coordinator(parent, searches, executor)
            coordinator.requeue_stale()
            with progress("Trials", sum(search.remaining(parent.run_id) for search in searches)) as advance:
                coordinator.run(advance, check_interrupt)
            finished = Finished(parent, executor, searches, request, output, check_interrupt)
            yield finished
    if finished.failures:
        parent.store.end(parent.run_id, "FAILED")


def _default_storage(tracking_uri: str) -> str:
    """`mlflow run` works in the project's folder, which may be a temporary clone, so stay beside its database."""
    if "MLFLOW_RUN_ID" in os.environ and tracking_uri.startswith("sqlite:///"):
        return str(Path(tracking_uri.removeprefix("sqlite:///")).with_name("optuna.db"))
    return "optuna.db"


def _warm_up() -> None:
    import mt_bench.tracking.trials  # noqa: F401
