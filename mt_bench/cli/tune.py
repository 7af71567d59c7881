"""`mt-bench tune`."""

import argparse
from typing import TYPE_CHECKING

from mt_bench.cli import options, searching
from mt_bench.errors import InputError, require_number

if TYPE_CHECKING:
    from mt_bench.bench.job import Result
    from mt_bench.tuning.storage import Storage
    from mt_bench.tuning.tuner import Tuned, Tuner

_PLAN_FLAGS = (
    "tasks",
    "methods",
    "trials",
    "folds",
    "max_violation",
    "max_seconds",
    "pareto",
    "profile",
    "seed",
    "set",
)
_OUTPUT = "results/tuning"


def _yes_or_no(text: str) -> bool:
    if text.lower() not in ("true", "yes", "1", "false", "no", "0"):
        raise argparse.ArgumentTypeError("give true or false")
    return text.lower() in ("true", "yes", "1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--tasks", type=options.names, help="task names or task files (default: synthetic)")
    add("--methods", type=options.names, help="default: mt,sbr")
    add("--trials", type=int, metavar="N", help="trials to add to each study (default: 20)")
    add("--folds", type=int, metavar="N", help="cross-validate on the first N of the five folds (default: 3)")
    add(
        "--max-violation",
        type=float,
        metavar="X",
        help="the budget on the average validation violation, in standard deviations of the labels (default: 0.001); "
        "on a task with only population constraints, the budget on their measure",
    )
    add(
        "--max-seconds",
        type=float,
        metavar="S",
        help="CPU time after which a fold prunes its trial (default: 15, or 1 for every 100 training rows if more)",
    )
    add("--pareto", type=_yes_or_no, nargs="?", const=True, metavar="BOOL", help="minimise both loss and violation")
    add("--profile", choices=("quick", "standard"), help="the default setting to search around (default: standard)")
    searching.add_arguments(parser, _OUTPUT)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.cli.console import say, show_table

    with searching.run_searches("tune", arguments, _PLAN_FLAGS, _plan, _build) as run:
        from mt_bench.bench.settings import Settings
        from mt_bench.reporting import tables, tuning

        studies = list(run.results)
        usable = [study for study in studies if study.best is not None]
        settings = run.output / "best-settings.yaml"
        if usable:
            Settings([(study.job.task, study.job.method, study.parameters) for study in usable]).save(settings)
        refits = _refit(run, usable)
        paths = tuning.write_report(studies, refits, run.request["command"], run.output)
        run.parent.store.save_files(run.parent.run_id, paths + [settings] * bool(usable))
        if usable:
            show_table(tuning.comparison_table(usable, refits))
        for line in [*tuning.warnings(studies), *tables.problems(list(refits.values()))]:
            say(line)
        say(f"Report: {run.output / 'report.html'}" + f"\nBest settings, for --set: {settings}" * bool(usable))
        run.failures = len(studies) - len(usable) + sum(result.status != "ok" for result in refits.values())
    return int(run.failures > 0)


def _refit(run: searching.Finished, studies: list["Tuned"]) -> dict[str, "Result"]:
    """Train the default and the best setting on all training rows. This is the only use of the test rows."""
    from mt_bench.cli.console import progress, say
    from mt_bench.tracking.code import CODE_TAG, reuse_note
    from mt_bench.tracking.jobs import logged_results, run_jobs

    jobs = {job.key: job for study in studies for job in (study.refit(tuned=False), study.refit(tuned=True))}
    results = {key: found for key, found in logged_results(run.parent).items() if key in jobs and found.status == "ok"}
    digests = [run.parent.store.get(result.run_id).data.tags.get(CODE_TAG) for result in results.values()]
    if note := reuse_note(digests, "refits", "To make them afresh, run the command without --resume."):
        say(note)
    with progress("Refits", len(jobs), len(results)) as advance:

        def on_result(result: "Result") -> None:
            results[result.job.key] = result
            advance(f"{result.job.name}: {result.status}")

        run_jobs(run.parent, [job for key, job in jobs.items() if key not in results], run.executor, on_result)
    for study in studies:
        link = {"optuna.study": study.name, "optuna.refit_of_trial": str(study.best)}
        run.parent.store.log(results[study.refit(tuned=True).key].run_id, tags=link)
    return results


def _plan(arguments: argparse.Namespace) -> searching.Request:
    from mt_bench.bench.plan import check, make_plan
    from mt_bench.bench.settings import Settings
    from mt_bench.cli.console import say
    from mt_bench.datasets import catalogue
    from mt_bench.datasets.task import N_FOLDS
    from mt_bench.errors import require_choice
    from mt_bench.tuning.spaces import SPACES

    given = {name: getattr(arguments, name) for name in ("trials", "folds", "pareto", "max_violation", "max_seconds")}
    chosen = {"trials": 20, "folds": 3} | {name: value for name, value in given.items() if value is not None}
    require_number("--trials", chosen["trials"], 1, whole=True)
    require_number("--folds", chosen["folds"], 1, N_FOLDS, whole=True)
    require_number("--max-violation", chosen.get("max_violation", 0), 0)
    require_number("--max-seconds", chosen.get("max_seconds", 1), 0, above=True)
    methods, settings = arguments.methods or ["mt", "sbr"], Settings.parse(arguments.set)
    for method in methods:
        require_choice("method to tune", method, SPACES)
    profile, seed, jobs = arguments.profile or "standard", arguments.seed or 0, []
    for job in make_plan(arguments.tasks or ["synthetic"], methods, profile, 1, seed, settings).jobs:
        if reason := check(*catalogue.load(job.source), job.method, dict(job.parameters)):
            say(f"Skipping {job.method} on {job.task}: {reason}")
        else:
            jobs.append(job)
    if not jobs:
        raise InputError(
            "None of these methods can do these tasks. Choose others; `mt-bench list` shows what each does."
        )
    shown = {"tasks": ",".join(dict.fromkeys(job.task for job in jobs)), "methods": ",".join(methods)}
    return {
        "options": chosen,
        "jobs": [job.to_dict() for job in jobs],
        "held": [list(settings.overrides(job.task, job.method)) for job in jobs],
        "parameters": shown | chosen | {"profile": profile, "seed": seed, "set": " ".join(arguments.set)},
        "command": searching.command_line(["tune"], arguments, _PLAN_FLAGS),
        "output": _OUTPUT,
    }


def _build(storage: "Storage", request: searching.Request) -> list["Tuner"]:
    from mt_bench.bench.job import Job
    from mt_bench.tuning.tuner import Options, Tuner

    pairs = zip(request["jobs"], request["held"], strict=True)
    return [Tuner(storage, Job(**job), Options(**request["options"]), held) for job, held in pairs]
