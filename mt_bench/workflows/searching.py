"""What `tune` and `study` share: their storage, their parent run, Ctrl-C and resuming."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_bench._utils import interrupts
from mt_bench._utils.listener import Listener
from mt_bench.bench.executor import Executor, make_executor
from mt_bench.errors import InputError
from mt_bench.workflows.options import Execution, Request
from mt_bench.workflows.outputs import input_files, require_report_folder

if TYPE_CHECKING:
    from mt_bench.tracking.parent import Parent
    from mt_bench.tuning.search import Search
    from mt_bench.tuning.storage import Storage


@dataclass
class Finished:
    """All trials have ended, and the parent run and the executor are still open. `failures` fail the run."""

    parent: "Parent"
    executor: Executor
    results: Sequence[Any]  # one for each study
    request: Request
    output: Path
    failures: int = 0


@contextmanager
def run_searches(
    command: str,
    execution: Execution,
    plan: Callable[[], Request],
    build: Callable[["Storage", Request], Sequence["Search"]],
    listener: Listener,
    settings: Sequence[str],
) -> Iterator[Finished]:
    """Run all trials, and yield their results while the parent run is still open.

    `plan` gives the request that --resume finds again, with its `jobs`, `parameters` and `output`.
    `build` makes the searches of a request. `settings` are the values of --set.
    """
    with closing(make_executor(execution.jobs, execution.scheduler, _warm_up)) as executor:
        request = None if execution.resume else plan()
        from mt_bench._utils.databases import shown_url
        from mt_bench.bench.job import Job
        from mt_bench.tracking.cluster import require_reachable
        from mt_bench.tracking.journal import write_ahead
        from mt_bench.tracking.parent import parent_run, reopen
        from mt_bench.tracking.store import open_store
        from mt_bench.tuning.storage import open_storage, storage_faults

        resumed = None
        if request is None:
            resumed, request = reopen(open_store(create=False), str(execution.resume), command)
        output = execution.output or Path(request["output"])
        jobs = [Job(**fields) for fields in request["jobs"]]
        require_report_folder(command, output, input_files(jobs, settings))
        url = chosen_storage_url(execution.storage, request.get("storage"))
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
            with (
                write_ahead(store.uri),
                parent_run(store, command, request["parameters"], request, resumed) as parent,
                closing(executor),
            ):
                listener.say(f"Run {parent.run_id} in {store.shown_uri}, with its studies in {shown_url(url)}")
                results = _run_trials(parent, searches, executor, listener)
                finished = Finished(parent, executor, results, request, output)
                yield finished
    if finished.failures:
        parent.store.end(parent.run_id, "FAILED")


def _run_trials(parent: "Parent", searches: Sequence["Search"], executor: Executor, listener: Listener) -> list[Any]:
    """Run the trials that remain, and return each search's result."""
    from mt_bench.tuning.coordinator import Coordinator, requeue_stale

    with interrupts.held():
        requeue_stale(parent, searches)
        _say_what_is_reused(searches, listener)
        n_remaining = sum(search.remaining(parent.run_id) for search in searches)
    with listener.progress("Trials", n_remaining) as advance:
        Coordinator(parent, searches, executor, advance).run()
    with interrupts.held():
        return [search.result() for search in searches]


def chosen_storage_url(given: str | None, logged: str | None) -> str:
    """The flag, else the storage of the run that is resumed, else the variable, else optuna.db."""
    from mt_bench._utils import databases
    from mt_bench.tracking.store import tracking_uri
    from mt_bench.tuning.storage import storage_url

    if not given and logged and databases.HIDDEN not in logged:
        given = logged
    given = given or os.environ.get("MT_BENCH_STORAGE")
    if not given and logged:
        raise InputError(f"The password of {logged} was not logged. Set MT_BENCH_STORAGE, or give --storage again.")
    # `mlflow run` works in the project's folder, which may be a temporary clone, so stay beside its database.
    if not given and "MLFLOW_RUN_ID" in os.environ:
        mlflow_database = databases.sqlite_path(tracking_uri())
        if mlflow_database:
            given = str(mlflow_database.with_name("optuna.db"))
    url = storage_url(given)
    if databases.same_database(url, tracking_uri()):
        raise InputError(f"{databases.shown_url(url)} is the MLflow store. {databases.SHARED} Give --storage another.")
    return url


def _say_what_is_reused(searches: Sequence["Search"], listener: Listener) -> None:
    from mt_bench.tracking.code import reuse_note

    advice = "To start afresh, run the command without --resume and give --storage a new file."
    for search in searches:
        stale = reuse_note(search.code_digests(), f"trials of {search.study.study_name}", advice)
        for note in filter(None, (search.note, stale)):
            listener.say(note)


def _warm_up() -> None:
    import mt_bench.tracking.trials  # noqa: F401
