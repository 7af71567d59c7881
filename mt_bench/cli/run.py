"""`mt-bench run`."""

import argparse
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_bench.cli import options
from mt_bench.errors import InputError
from mt_bench.files import require_writable_folder

if TYPE_CHECKING:
    from mt_bench.bench.job import Result

_PLAN_FLAGS = ("tasks", "methods", "profile", "folds", "seed", "set")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tasks", type=options.names, help="task names or task files (default: the six datasets)")
    parser.add_argument("--methods", type=options.names, help="default: constant,mlp,sbr,lattice,trees,mt")
    parser.add_argument("--profile", choices=("quick", "standard", "thesis"), help="default: quick")
    parser.add_argument("--folds", type=int, metavar="N", help="run the first N of the five folds")
    parser.add_argument("--seed", type=int, metavar="S", help="seeds training, never the splits (default: 0)")
    options.add_settings(parser)
    options.add_execution(parser)
    options.add_output(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.bench.executor import make_executor
    from mt_bench.bench.job import Job
    from mt_bench.cli.console import progress, say
    from mt_bench.cli.report import publish

    if arguments.resume and (flags := [name for name in _PLAN_FLAGS if getattr(arguments, name) not in (None, [])]):
        raise InputError(
            f"--resume finishes the run as it was planned, so it cannot take --{flags[0]}. Drop that flag."
        )
    # Workers start first, so that they load their libraries while the plan is checked.
    with closing(make_executor(arguments.jobs, arguments.scheduler, _warm_up)) as executor:
        request = None if arguments.resume else _plan(arguments)
        from mt_bench.tracking.code import reuse_note
        from mt_bench.tracking.jobs import finished_jobs, job_digests, require_reachable, run_jobs
        from mt_bench.tracking.parent import parent_run, reopen
        from mt_bench.tracking.store import open_store

        store, resumed = open_store(create=not arguments.resume), None
        if request is None:
            resumed, request = reopen(store, arguments.resume, "run")
        output = arguments.output or Path(request["output"])
        require_writable_folder(output)
        jobs = [Job(**fields) for fields in request["jobs"]]
        require_reachable(store, executor, jobs)
        with parent_run(store, "run", request["parameters"], request, resumed) as parent:
            done = {job.key for job in finished_jobs(parent, jobs)}
            say(f"Run {parent.run_id} in {store.shown_uri}")
            afresh = "To start afresh, run the first command again without --resume."
            if resumed and (note := reuse_note(job_digests(store, [parent.run_id]), "finished jobs", afresh)):
                say(note)
            log_seconds = []
            with closing(executor), progress("Jobs", len(jobs), len(done)) as advance:

                def on_result(result: "Result") -> None:
                    log_seconds.append(result.log_seconds)
                    advance(f"{result.job.name}: {result.status}")

                run_jobs(parent, [job for job in jobs if job.key not in done], executor, on_result)
            parent.store.log(parent.run_id, [(0, {"logging_seconds": sum(log_seconds)})])
            failures = publish(parent.store, [parent.run_id], output, log_to=parent.run_id)
    if failures:
        parent.store.end(parent.run_id, "FAILED")
        say(f"{failures} job(s) failed. To try them again, run: mt-bench run --resume {parent.run_id}")
    return int(failures > 0)


def _plan(arguments: argparse.Namespace) -> dict[str, Any]:
    from mt_bench.bench.plan import make_plan
    from mt_bench.bench.settings import Settings
    from mt_bench.cli.console import say

    output = arguments.output or Path("results")
    require_writable_folder(output)
    profile, seed = arguments.profile or "quick", arguments.seed or 0
    plan = make_plan(arguments.tasks, arguments.methods, profile, arguments.folds, seed, Settings.parse(arguments.set))
    for task, reason in plan.unavailable.items():
        say(f"Skipping {task}: {reason}")
    parameters = {
        "tasks": ",".join(dict.fromkeys(job.task for job in plan.jobs)),
        "methods": ",".join(dict.fromkeys(job.label for job in plan.jobs)),
        "profile": profile,
        "folds": len({job.fold for job in plan.jobs}),
        "seed": seed,
        "set": " ".join(arguments.set),
    }
    return {"parameters": parameters, "output": str(output), "jobs": [job.to_dict() for job in plan.jobs]}


def _warm_up() -> None:
    import mt_bench.tracking.jobs  # noqa: F401
