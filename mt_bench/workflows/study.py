"""Running one of the thesis's factorial experiments on Moving Targets."""

import dataclasses
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mt_bench._utils.listener import Listener
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.tuning.studies.experiments import EXPERIMENTS, SUBJECT
from mt_bench.workflows import searching
from mt_bench.workflows.options import Execution, Request, command_line

if TYPE_CHECKING:
    from mt_bench.tuning.storage import Storage
    from mt_bench.tuning.studies.grid import Grid


@dataclass(frozen=True)
class Study:
    """The arguments of `study` that decide its results. None stands for the default."""

    name: str | None = None
    tasks: list[str] | None = None
    folds: int | None = None
    iterations: int | None = None
    share: float | None = None
    seed: int | None = None
    set: list[str] = field(default_factory=list)


def run_study(asked: Study, execution: Execution, listener: Listener) -> int:
    """Run the grid and write its report. Return how many settings failed."""
    execution.require_no_plan_with_resume(asked)
    with searching.run_searches("study", execution, partial(_plan, asked), _build, listener, asked.set) as run:
        from mt_bench.reporting import studies
        from mt_bench.tracking.describing import invitation

        experiment, results = EXPERIMENTS[run.request["name"]], list(run.results)
        paths = studies.write_report(experiment, results, run.request["command"], run.output)
        run.parent.store.save_files(run.parent.run_id, paths)
        if len(verdicts := studies.verdict_table(experiment, results)):
            listener.show_table(verdicts)
        for problem in (problem for result in results for problem in result.problems):
            run.failures += 1
            listener.say(problem)
        listener.say(invitation(run.parent.store))
        listener.say(f"Report: {run.output / 'report.html'}")
    if run.failures:
        again = f"mt-bench study --resume {run.parent.run_id}"
        listener.say(f"{run.failures} setting(s) failed. To try them again, run: {again}")
    return run.failures


def _plan(asked: Study) -> Request:
    from mt_bench.bench import profiles
    from mt_bench.bench.plan import make_plan
    from mt_bench.bench.settings import Settings
    from mt_bench.datasets import catalogue
    from mt_bench.datasets.task import N_FOLDS

    if asked.name is None:
        raise InputError(f"Name the study to run: {', '.join(EXPERIMENTS)}.")
    require_choice("study", asked.name, EXPERIMENTS)
    experiment, settings = EXPERIMENTS[asked.name], Settings.parse(asked.set)
    share, folds = 1.0 if asked.share is None else asked.share, asked.folds
    require_number("--share", share, 0, 1, above=True)
    require_number("--folds", folds := N_FOLDS if folds is None else folds, 1, N_FOLDS, whole=True)
    varied = {name for factor in experiment.factors for level in factor.levels.values() for name in level}
    iterations = {} if asked.iterations is None else {"n_iter": asked.iterations}
    jobs = []
    for job in make_plan(asked.tasks or experiment.tasks, [SUBJECT], "standard", 1, asked.seed or 0, settings).jobs:
        overrides = settings.overrides(job.task, SUBJECT)
        if clash := sorted(overrides.keys() & {*varied, *iterations}):
            setter = "--iterations sets" if clash[0] in iterations else f"The study {experiment.name} varies"
            raise InputError(f"{setter} {clash[0]}, so --set cannot hold it. Drop that setting.")
        task, split = catalogue.load(job.source)
        parameters = profiles.parameters_for(task, len(split.X_train), SUBJECT, "thesis", overrides | iterations)
        require_number("--iterations", parameters["n_iter"], 1, whole=True)
        jobs.append(dataclasses.replace(job, parameters=parameters).to_dict())
    shown = {"name": experiment.name, "folds": folds, "share": share}
    return {
        **shown,
        "jobs": jobs,
        "parameters": shown | {"tasks": ",".join(job["task"] for job in jobs), "set": " ".join(asked.set)},
        "command": command_line(["study", experiment.name], asked),
        "output": str(Path("results") / experiment.name),
    }


def _build(storage: "Storage", request: Request) -> list["Grid"]:
    from mt_bench.bench.job import Job
    from mt_bench.tuning.studies.grid import Grid

    experiment = EXPERIMENTS[request["name"]]
    return [Grid(storage, Job(**job), experiment, request["folds"], request["share"]) for job in request["jobs"]]
