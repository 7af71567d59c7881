"""`mt-bench study`."""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from mt_bench.cli import options, searching
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.studies.experiments import EXPERIMENTS

if TYPE_CHECKING:
    from mt_bench.studies.grid import Grid
    from mt_bench.tuning.storage import Storage

_PLAN_FLAGS = ("tasks", "folds", "iterations", "share", "seed", "set")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--tasks", type=options.names, help="task names or task files (default: the thesis's)")
    parser.add_argument("--folds", type=int, metavar="N", help="run the first N of the five folds (default: 5)")
    parser.add_argument("--iterations", type=int, metavar="N", help="of Moving Targets (default: the thesis's)")
    parser.add_argument("--share", type=float, metavar="X", help="run a balanced share of the grid, such as 0.25")
    searching.add_arguments(parser, "results/NAME")


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.cli.console import say, show_table

    with searching.run_searches("study", arguments, _PLAN_FLAGS, _plan, _build) as run:
        from mt_bench.reporting import studies

        experiment, results = EXPERIMENTS[run.request["name"]], list(run.results)
        paths = studies.write_report(experiment, results, run.request["command"], run.output)
        run.parent.store.save_files(run.parent.run_id, paths)
        if len(verdicts := studies.verdict_table(experiment, results)):
            show_table(verdicts)
        for problem in (problem for result in results for problem in result.problems):
            run.failures += 1
            say(problem)
        say(f"Report: {run.output / 'report.html'}")
    if run.failures:
        say(f"{run.failures} setting(s) failed. To try them again, run: mt-bench study --resume {run.parent.run_id}")
    return int(run.failures > 0)


def _plan(arguments: argparse.Namespace) -> searching.Request:
    from mt_bench.bench import profiles
    from mt_bench.bench.plan import make_plan
    from mt_bench.bench.settings import Settings
    from mt_bench.datasets import catalogue
    from mt_bench.datasets.task import N_FOLDS

    if arguments.name is None:
        raise InputError(f"Name the study to run: {', '.join(EXPERIMENTS)}.")
    require_choice("study", arguments.name, EXPERIMENTS)
    experiment, settings = EXPERIMENTS[arguments.name], Settings.parse(arguments.set)
    share, folds = 1.0 if arguments.share is None else arguments.share, arguments.folds
    require_number("--share", share, 0, 1, above=True)
    require_number("--folds", folds := N_FOLDS if folds is None else folds, 1, N_FOLDS, whole=True)
    varied = {name for factor in experiment.factors for level in factor.levels.values() for name in level}
    iterations = {} if arguments.iterations is None else {"n_iter": arguments.iterations}
    jobs = []
    for job in make_plan(
        arguments.tasks or experiment.tasks, ["mt"], "standard", 1, arguments.seed or 0, settings
    ).jobs:
        overrides = settings.overrides(job.task, "mt")
        if clash := sorted(overrides.keys() & {*varied, *iterations}):
            setter = "--iterations sets" if clash[0] in iterations else f"The study {experiment.name} varies"
            raise InputError(f"{setter} {clash[0]}, so --set cannot hold it. Drop that setting.")
        task, split = catalogue.load(job.source)
        parameters = profiles.parameters_for(task, len(split.X_train), "mt", "thesis", overrides | iterations)
        require_number("--iterations", parameters["n_iter"], 1, whole=True)
        jobs.append(dataclasses.replace(job, parameters=parameters).to_dict())
    shown = {"name": experiment.name, "folds": folds, "share": share}
    return {
        **shown,
        "jobs": jobs,
        "parameters": shown | {"tasks": ",".join(job["task"] for job in jobs), "set": " ".join(arguments.set)},
        "command": searching.command_line(["study", experiment.name], arguments, _PLAN_FLAGS),
        "output": str(Path("results") / experiment.name),
    }


def _build(storage: "Storage", request: searching.Request) -> list["Grid"]:
    from mt_bench.bench.job import Job
    from mt_bench.studies.grid import Grid

    experiment = EXPERIMENTS[request["name"]]
    return [Grid(storage, Job(**job), experiment, request["folds"], request["share"]) for job in request["jobs"]]
