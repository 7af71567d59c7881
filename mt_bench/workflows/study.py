"""Running one of the thesis's factorial experiments on Moving Targets."""

import dataclasses
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mt_bench._utils.listener import Listener
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.tuning.studies.experiments import EXPERIMENTS, STUDIED_METHOD, Experiment
from mt_bench.workflows import searching
from mt_bench.workflows.options import Execution, Request, command_line

if TYPE_CHECKING:
    from mt_bench.bench.job import Job
    from mt_bench.bench.settings import Settings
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


def run_study(study: Study, execution: Execution, listener: Listener) -> int:
    """Run the grid and write its report. Return how many settings failed."""
    execution.require_no_plan_with_resume(study)
    with searching.run_searches("study", execution, partial(_plan, study), _build, listener, study.set) as run:
        from mt_bench.reporting import studies
        from mt_bench.tracking.describing import invitation

        experiment = EXPERIMENTS[run.request["name"]]
        results = list(run.results)
        paths = studies.write_report(experiment, results, run.request["command"], run.output)
        run.parent.store.save_files(run.parent.run_id, paths)
        verdicts = studies.verdict_table(experiment, results)
        if len(verdicts):
            listener.show_table(verdicts)
        for result in results:
            run.failures += len(result.problems)
            for problem in result.problems:
                listener.say(problem)
        listener.say(invitation(run.parent.store))
        listener.say(f"Report: {run.output / 'report.html'}")
    if run.failures:
        again = f"mt-bench study --resume {run.parent.run_id}"
        listener.say(f"{run.failures} setting(s) failed. To try them again, run: {again}")
    return run.failures


def _plan(study: Study) -> Request:
    from mt_bench.bench.plan import make_plan
    from mt_bench.bench.settings import Settings
    from mt_bench.datasets.task import N_FOLDS

    if study.name is None:
        raise InputError(f"Name the study to run: {', '.join(EXPERIMENTS)}.")
    require_choice("study", study.name, EXPERIMENTS)
    experiment = EXPERIMENTS[study.name]
    settings = Settings.parse(study.set)
    share = 1.0 if study.share is None else study.share
    folds = N_FOLDS if study.folds is None else study.folds
    require_number("--share", share, 0, 1, above=True)
    require_number("--folds", folds, 1, N_FOLDS, whole=True)
    plan = make_plan(study.tasks or experiment.tasks, [STUDIED_METHOD], "standard", 1, study.seed or 0, settings)
    jobs = [_with_thesis_parameters(job, experiment, settings, study.iterations) for job in plan.jobs]
    design = {"name": experiment.name, "folds": folds, "share": share}
    return {
        **design,
        "jobs": [job.to_dict() for job in jobs],
        "parameters": design | {"tasks": ",".join(job.task for job in jobs), "set": " ".join(study.set)},
        "command": command_line(["study", experiment.name], study),
        "output": str(Path("results") / experiment.name),
    }


def _with_thesis_parameters(job: "Job", experiment: Experiment, settings: "Settings", iterations: int | None) -> "Job":
    """The job with the parameters of the profile `thesis`, and over them those of --set and --iterations."""
    from mt_bench.bench import profiles
    from mt_bench.datasets import catalogue

    overrides = settings.overrides(job.task, STUDIED_METHOD)
    varied = {name for factor in experiment.factors for level in factor.levels.values() for name in level}
    for name in sorted(overrides):
        if name == "n_iter" and iterations is not None:
            raise InputError(f"--iterations sets {name}, so --set cannot hold it. Drop that setting.")
        if name in varied:
            raise InputError(f"The study {experiment.name} varies {name}, so --set cannot hold it. Drop that setting.")
    if iterations is not None:
        overrides = overrides | {"n_iter": iterations}
    task, split = catalogue.load(job.source)
    parameters = profiles.parameters_for(task, len(split.X_train), STUDIED_METHOD, "thesis", overrides)
    require_number("--iterations", parameters["n_iter"], 1, whole=True)
    return dataclasses.replace(job, parameters=parameters)


def _build(storage: "Storage", request: Request) -> list["Grid"]:
    from mt_bench.bench.job import Job
    from mt_bench.tuning.studies.grid import Grid

    experiment = EXPERIMENTS[request["name"]]
    return [Grid(storage, Job(**job), experiment, request["folds"], request["share"]) for job in request["jobs"]]
