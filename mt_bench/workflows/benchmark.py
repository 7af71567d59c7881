"""Running a benchmark, and reporting logged ones."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mt_bench._utils.files import require_writable_folder
from mt_bench._utils.listener import Listener
from mt_bench.bench.executor import Executor, make_executor
from mt_bench.errors import InputError
from mt_bench.workflows.options import Execution, Request
from mt_bench.workflows.outputs import input_files, require_report_folder
from mt_bench.workflows.searching import chosen_storage_url

if TYPE_CHECKING:
    from mt_bench.bench.job import Job, Result
    from mt_bench.tracking.logged import Logged
    from mt_bench.tracking.parent import Parent
    from mt_bench.tracking.store import Store
    from mt_bench.tuning.storage import Storage

_NEEDS_A_SEARCH = "has no effect, as no method is being tuned. Give --tune N, or drop it."


@dataclass(frozen=True)
class Benchmark:
    """The flags of `run` that decide its results. None stands for the default."""

    tasks: list[str] | None = None
    methods: list[str] | None = None
    profile: str | None = None
    folds: int | None = None
    seed: int | None = None
    set: list[str] = field(default_factory=list)
    tune: int | None = None
    inner_folds: int | None = None
    max_violation: float | None = None
    max_seconds: float | None = None


def run_benchmark(benchmark: Benchmark, execution: Execution, listener: Listener) -> list["Result"]:
    """Run the jobs, write their report, and return their results."""
    execution.require_no_plan_with_resume(benchmark)
    # Workers start first, so that they load their libraries while the plan is checked.
    with closing(make_executor(execution.jobs, execution.scheduler, _warm_up)) as executor:
        request = None if execution.resume else _plan(benchmark, execution, listener)
        from mt_bench.bench.job import Job
        from mt_bench.tracking.cluster import require_reachable
        from mt_bench.tracking.journal import write_ahead
        from mt_bench.tracking.parent import parent_run, reopen
        from mt_bench.tracking.reading import read_runs
        from mt_bench.tracking.store import open_store

        store = open_store(create=not execution.resume)
        resumed = None
        if request is None:
            resumed, request = reopen(store, str(execution.resume), "run")
        output = execution.output or Path(request["output"])
        jobs = [Job(**fields) for fields in request["jobs"]]
        against = execution.against or request.get("against")
        published = _read_published(against, jobs)
        require_report_folder("run", output, input_files(jobs, benchmark.set, against))
        require_reachable(store, executor, jobs)
        with (
            _storage_for(jobs, request, execution) as storage,
            write_ahead(store.uri),
            parent_run(store, "run", request["parameters"], request, resumed) as parent,
        ):
            listener.say(f"Run {parent.run_id} in {parent.store.shown_uri}")
            if storage:
                listener.say(f"Its studies are in {request['storage']}")
            _run_unfinished_jobs(parent, jobs, storage, executor, listener, is_resumed=resumed is not None)
            logged = read_runs(parent.store, [parent.run_id])
            _publish(parent.store, logged, published, output, listener, log_to=parent.run_id)
    failures = sum(result.status == "failed" for result in logged.results)
    if failures:
        parent.store.end(parent.run_id, "FAILED")
        listener.say(f"{failures} job(s) failed. To try them again, run: mt-bench run --resume {parent.run_id}")
    return logged.results


@contextmanager
def _storage_for(jobs: Sequence["Job"], request: Request, execution: Execution) -> Iterator["Storage | None"]:
    """The Optuna storage, if any job has a search. Its address is added to the request, for --resume."""
    if not any(job.search for job in jobs):
        if execution.storage:
            raise InputError(f"--storage {_NEEDS_A_SEARCH}")
        yield None
        return
    from mt_bench._utils.databases import shown_url
    from mt_bench.tuning.storage import open_storage, storage_faults

    url = chosen_storage_url(execution.storage, request.get("storage"))
    storage = open_storage(url, create=not execution.resume)
    request["storage"] = shown_url(url)
    with storage_faults(url):
        yield storage


def _run_unfinished_jobs(
    parent: "Parent",
    jobs: Sequence["Job"],
    storage: "Storage | None",
    executor: Executor,
    listener: Listener,
    *,
    is_resumed: bool,
) -> None:
    """This closes the executor, so that no worker is left when the parent run ends its children."""
    from mt_bench.tracking.jobs import finished_jobs, reuse_notes, run_jobs
    from mt_bench.tracking.store import Step

    done = {job.key for job in finished_jobs(parent, jobs)}
    unfinished = [job for job in jobs if job.key not in done]
    tuned_runner = None
    if storage:
        from mt_bench.tuning.nested.runner import TunedJobRunner

        tuned_jobs = [job for job in unfinished if job.search]
        tuned_runner = TunedJobRunner(parent, storage, tuned_jobs, executor, listener.say)
    if is_resumed:
        for note in reuse_notes(parent, jobs):
            listener.say(note)
    log_seconds = []
    with closing(executor), listener.progress("Jobs", len(jobs), len(done)) as advance:

        def on_result(result: "Result") -> None:
            log_seconds.append(result.log_seconds)
            advance(f"{result.job.name}: {result.status}")

        run_jobs(parent, [job for job in unfinished if not job.search], executor, on_result)
        if tuned_runner:
            tuned_runner.run(on_result)
    parent.store.log(parent.run_id, [Step(0, {"logging_seconds": sum(log_seconds)})])


def _plan(benchmark: Benchmark, execution: Execution, listener: Listener) -> Request:
    from mt_bench.bench.plan import make_plan
    from mt_bench.bench.settings import Settings
    from mt_bench.tuning.nested.plan import SearchFlags, with_searches

    output = execution.output or Path("results")
    require_writable_folder(output)
    profile = benchmark.profile or "quick"
    seed = benchmark.seed or 0
    flags = SearchFlags(benchmark.tune, benchmark.inner_folds, benchmark.max_violation, benchmark.max_seconds)
    settings = Settings.parse(benchmark.set, benchmark.methods or ())
    plan = make_plan(benchmark.tasks, benchmark.methods, profile, benchmark.folds, seed, settings)
    for task, reason in plan.unavailable.items():
        listener.say(f"Skipping {task}: {reason}")
    jobs = with_searches(plan.jobs, flags, settings, listener.say)
    search_flags = {name: value for name, value in vars(flags).items() if value is not None}
    if search_flags and not any(job.search for job in jobs):
        raise InputError(f"--{next(iter(search_flags)).replace('_', '-')} {_NEEDS_A_SEARCH}")
    parameters = {
        "tasks": ",".join(dict.fromkeys(job.task for job in jobs)),
        "methods": ",".join(dict.fromkeys(job.label for job in jobs)),
        "profile": profile,
        "folds": len({job.fold for job in jobs}),
        "seed": seed,
        "set": " ".join(benchmark.set),
        **search_flags,
    }
    return {
        "parameters": parameters,
        "output": str(output),
        "against": str(execution.against) if execution.against else None,
        "jobs": [job.to_dict() for job in jobs],
    }


def _read_published(place: Path | str | None, jobs: Sequence["Job"]) -> "Logged | None":
    if place is None:
        return None
    from mt_bench.reporting.published import read_scores, require_comparable

    published = read_scores(Path(place))
    require_comparable(published, jobs, Path(place))
    return published


def _warm_up() -> None:
    import mt_bench.tracking.jobs  # noqa: F401


def report_runs(run_ids: Sequence[str], output: Path, listener: Listener, against: Path | None = None) -> None:
    """Write the report of these parent runs, or of the latest, ranked among any results published in `against`."""
    from mt_bench.tracking.code import reuse_note
    from mt_bench.tracking.jobs import job_digests
    from mt_bench.tracking.reading import latest_run, read_runs
    from mt_bench.tracking.store import open_store

    require_writable_folder(output)
    store = open_store(create=False)
    run_ids = run_ids or [latest_run(store)]
    note = reuse_note(job_digests(store, run_ids), "jobs", "For this version's results, run them again.")
    if note:
        listener.say(note)
    logged = read_runs(store, run_ids)
    published = _read_published(against, logged.jobs)
    require_report_folder("run", output, input_files(logged.jobs, against=against))
    _publish(store, logged, published, output, listener, log_to=os.environ.get("MLFLOW_RUN_ID"))


def _publish(
    store: "Store", logged: "Logged", published: "Logged | None", output: Path, listener: Listener, log_to: str | None
) -> None:
    """Write and show the report of logged runs."""
    from mt_bench.reporting import benchmark, searches, tables
    from mt_bench.tracking.describing import description, invitation, link, table_description
    from mt_bench.tracking.store import DESCRIPTION_TAG

    paths, ranking, answer = benchmark.write_report(logged, output, published)
    scores = tables.closing_table(logged.results)
    short_ranking = None
    caption = "Each score is a mean over the folds, on their test rows."
    if ranking:
        short_ranking = ranking.table()[["method", "mean rank", "loss ratio", "clear wins, losses", "with violations"]]
        caption = (
            f"The loss ratios, wins and losses are against {ranking.yardstick}. Lower ranks and ratios are better."
        )
    if log_to:
        store.save_files(log_to, paths)
        store.in_experiment_of(log_to).inherit_datasets(log_to)
        report = link(store, log_to, "report.html")
        table = scores if short_ranking is None else short_ranking
        store.log(log_to, tags={DESCRIPTION_TAG: table_description(answer, table, caption, report)})
        lead = f"{answer} This is from the latest report, that of {store.get(log_to).info.run_name}."
        store.in_experiment_of(log_to).describe_experiment(description(lead, links={"Open the report": report}))
    if len(scores):
        listener.show_table(scores)
    if short_ranking is not None:
        listener.show_table(short_ranking)
        listener.say(f"{answer} {caption}")
    for line in [*tables.problems(logged.results), *tables.absences(logged), *searches.warnings(logged.results)]:
        listener.say(line)
    listener.say(invitation(store))
    listener.say(f"Report: {output / 'report.html'}")
