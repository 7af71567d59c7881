"""Tuning methods on tasks, and scoring the best settings."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mt_bench._utils.listener import Listener
from mt_bench.errors import InputError, require_number
from mt_bench.workflows import searching
from mt_bench.workflows.options import Execution, Request, command_line

if TYPE_CHECKING:
    from mt_bench.bench.job import Result
    from mt_bench.tuning.storage import Storage
    from mt_bench.tuning.tuner import Tuned, Tuner

OUTPUT, _SETTINGS = "results/tuning", "best-settings.yaml"


@dataclass(frozen=True)
class Tuning:
    """The flags of `tune` that decide its results. None stands for the default."""

    tasks: list[str] | None = None
    methods: list[str] | None = None
    trials: int | None = None
    folds: int | None = None
    max_violation: float | None = None
    max_seconds: float | None = None
    pareto: bool | None = None
    profile: str | None = None
    seed: int | None = None
    set: list[str] = field(default_factory=list)


def tune(asked: Tuning, execution: Execution, listener: Listener) -> int:
    """Run the trials and the refits, and write their report. Return how many studies or refits failed."""
    execution.require_no_plan_with_resume(asked)
    plan = partial(_plan, asked, execution, listener)
    with searching.run_searches("tune", execution, plan, _build, listener, asked.set) as run:
        from mt_bench.bench.settings import Settings
        from mt_bench.reporting import tables, tuning
        from mt_bench.tracking.describing import DESCRIPTION_TAG, invitation, table_description

        studies = list(run.results)
        usable = [study for study in studies if study.best is not None]
        settings = run.output / _SETTINGS
        if usable:
            entries = [(study.job.task, study.job.label, study.parameters) for study in usable]
            found = Settings([*entries], {(s.job.task, s.job.label) for s in usable if s.is_of_outer_fold})
            found.over(Settings.saved_in(settings)).save(settings)
        refits = _refit(run, usable, listener)
        paths = tuning.write_report(studies, refits, run.request["command"], run.output)
        run.parent.store.save_files(run.parent.run_id, paths + [settings] * bool(usable))
        if usable:
            listener.show_table(compared := tuning.comparison_table(usable, refits))
            run.parent.store.log(run.parent.run_id, tags={DESCRIPTION_TAG: table_description(compared)})
        for line in [*tuning.warnings(studies), *tables.problems(list(refits.values()))]:
            listener.say(line)
        listener.say(invitation(run.parent.store))
        listener.say(f"Report: {run.output / 'report.html'}" + f"\nBest settings, for --set: {settings}" * bool(usable))
        run.failures = len(studies) - len(usable) + sum(result.status != "ok" for result in refits.values())
    return run.failures


def _refit(run: searching.Finished, studies: list["Tuned"], listener: Listener) -> dict[str, "Result"]:
    """Train the default and the best setting on all training rows. This is the only use of the test rows."""
    from mt_bench.tracking.code import CODE_TAG, reuse_note
    from mt_bench.tracking.jobs import logged_results, run_jobs

    jobs = {job.key: job for study in studies for job in (study.refit(tuned=False), study.refit(tuned=True))}
    results = {key: found for key, found in logged_results(run.parent).items() if key in jobs and found.status == "ok"}
    digests = [run.parent.store.get(result.run_id).data.tags.get(CODE_TAG) for result in results.values()]
    if note := reuse_note(digests, "refits", "To make them afresh, run the command without --resume."):
        listener.say(note)
    with listener.progress("Refits", len(jobs), len(results)) as advance:

        def on_result(result: "Result") -> None:
            results[result.job.key] = result
            advance(f"{result.job.name}: {result.status}")

        run_jobs(run.parent, [job for key, job in jobs.items() if key not in results], run.executor, on_result)
    for study in studies:
        link = {"optuna.study": study.name, "optuna.refit_of_trial": str(study.best)}
        run.parent.store.log(results[study.refit(tuned=True).key].run_id, tags=link)
    return results


def _plan(asked: Tuning, execution: Execution, listener: Listener) -> Request:
    from mt_bench.bench.choices import choose_all
    from mt_bench.bench.plan import check, make_plan
    from mt_bench.bench.settings import Settings
    from mt_bench.datasets import catalogue
    from mt_bench.datasets.task import N_FOLDS
    from mt_bench.estimators.registry import all_methods, find_method, suite

    given = {name: getattr(asked, name) for name in ("trials", "folds", "pareto", "max_violation", "max_seconds")}
    chosen = {"trials": 20, "folds": 3} | {name: value for name, value in given.items() if value is not None}
    require_number("--trials", chosen["trials"], 1, whole=True)
    require_number("--folds", chosen["folds"], 1, N_FOLDS, whole=True)
    require_number("--max-violation", chosen.get("max_violation", 0), 0)
    require_number("--max-seconds", chosen.get("max_seconds", 1), 0, above=True)
    Settings.saved_in((execution.output or Path(OUTPUT)) / _SETTINGS)  # it will be added to
    methods = asked.methods or suite("tune")
    settings, choices = Settings.parse(asked.set, methods), {c.label: c for c in choose_all(methods, "standard")}
    for choice in choices.values():
        if find_method(choice.source).space is None:
            tunable = ", ".join(name for name, record in all_methods().items() if record.space)
            raise InputError(
                f"{choice.label} has no search space. Tune one of {tunable}, or a class of your own that has one, "
                "such as search_space = {'alpha': (0.01, 10.0)}."
            )
    profile, seed, jobs = asked.profile or "standard", asked.seed or 0, []
    for job in make_plan(asked.tasks or ["synthetic"], methods, profile, 1, seed, settings).jobs:
        if reason := check(*catalogue.load(job.source), job.method, dict(job.parameters)):
            listener.say(f"Skipping {job.label} on {job.task}: {reason}")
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
        "held": [
            [*settings.overrides(job.task, choices[job.label].name, job.label), *choices[job.label].implied]
            for job in jobs
        ],
        "parameters": shown | chosen | {"profile": profile, "seed": seed, "set": " ".join(asked.set)},
        "command": command_line(["tune"], asked),
        "output": OUTPUT,
    }


def _build(storage: "Storage", request: Request) -> list["Tuner"]:
    from mt_bench.bench.job import Job
    from mt_bench.tuning.tuner import Options, Tuner

    jobs, options = request["jobs"], Options(**request["options"])
    planned = zip(jobs, request["held"], request.get("studies") or [None] * len(jobs), strict=True)
    return [Tuner(storage, Job(**job), options, held, resumed) for job, held, resumed in planned]
