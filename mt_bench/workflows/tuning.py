"""Tuning methods on tasks, and scoring the best settings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_bench._utils.listener import Listener
from mt_bench.errors import InputError, require_number
from mt_bench.workflows import searching
from mt_bench.workflows.options import Execution, Request, command_line

if TYPE_CHECKING:
    from mt_bench.bench.choices import Choice
    from mt_bench.bench.job import Job, Result
    from mt_bench.tuning.storage import Storage
    from mt_bench.tuning.tuner import Tuned, Tuner

OUTPUT = "results/tuning"
_SETTINGS = "best-settings.yaml"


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


def tune(tuning: Tuning, execution: Execution, listener: Listener) -> int:
    """Run the trials and the refits, and write their report. Return how many studies or refits failed."""
    execution.require_no_plan_with_resume(tuning)
    plan = partial(_plan, tuning, execution, listener)
    with searching.run_searches("tune", execution, plan, _build, listener, tuning.set) as run:
        usable = [study for study in run.results if study.best is not None]
        if usable:
            _save_best_settings(usable, run.output / _SETTINGS)
        refits = _refit(run, usable, listener)
        _publish(run, usable, refits, listener)
        n_failed_refits = sum(result.status != "ok" for result in refits.values())
        run.failures = len(run.results) - len(usable) + n_failed_refits
    return run.failures


def _save_best_settings(studies: list["Tuned"], path: Path) -> None:
    """What the file holds for other tasks and methods stays."""
    from mt_bench.bench.settings import Settings

    best = Settings(
        [(study.job.task, study.job.label, study.parameters) for study in studies],
        {(study.job.task, study.job.label) for study in studies if study.is_of_outer_fold},
    )
    best.over(Settings.saved_in(path)).save(path)


def _publish(run: searching.Finished, usable: list["Tuned"], refits: dict[str, "Result"], listener: Listener) -> None:
    """Write, log and show the report. The `usable` studies are those with a complete trial."""
    from mt_bench.reporting import tables, tuning
    from mt_bench.tracking.describing import invitation, link, table_description
    from mt_bench.tracking.store import DESCRIPTION_TAG

    store = run.parent.store
    studies = list(run.results)
    paths = tuning.write_report(studies, refits, run.request["command"], run.output)
    store.save_files(run.parent.run_id, paths)
    store.inherit_datasets(run.parent.run_id)
    closing_lines = f"Report: {run.output / 'report.html'}"
    if usable:
        store.save_files(run.parent.run_id, [run.output / _SETTINGS])
        comparison = tuning.comparison_table(usable, refits)
        listener.show_table(comparison)
        lead = " ".join(f"For {study.name}, trial {study.best} was chosen." for study in usable)
        report = link(store, run.parent.run_id, "report.html")
        store.log(
            run.parent.run_id, tags={DESCRIPTION_TAG: table_description(lead, comparison, tuning.READING_GUIDE, report)}
        )
        closing_lines += f"\nBest settings, for --set: {run.output / _SETTINGS}"
    for line in [*tuning.warnings(studies), *tables.problems(list(refits.values()))]:
        listener.say(line)
    listener.say(invitation(store))
    listener.say(closing_lines)


def _refit(run: searching.Finished, studies: list["Tuned"], listener: Listener) -> dict[str, "Result"]:
    """Train the default and the best setting on all training rows. This is the only use of the test rows."""
    from mt_bench.tracking.code import CODE_TAG, reuse_note
    from mt_bench.tracking.jobs import logged_results, run_jobs
    from mt_bench.tracking.trials import describe_trial

    jobs = {job.key: job for study in studies for job in (study.refit(tuned=False), study.refit(tuned=True))}
    logged = logged_results(run.parent)
    results = {key: result for key, result in logged.items() if key in jobs and result.status == "ok"}
    digests = [run.parent.store.get(result.run_id).data.tags.get(CODE_TAG) for result in results.values()]
    note = reuse_note(digests, "refits", "To make them afresh, run the command without --resume.")
    if note:
        listener.say(note)
    with listener.progress("Refits", len(jobs), len(results)) as advance:

        def on_result(result: "Result") -> None:
            results[result.job.key] = result
            advance(f"{result.job.name}: {result.status}")

        run_jobs(run.parent, [job for key, job in jobs.items() if key not in results], run.executor, on_result)
    for study in studies:
        refit = results[study.refit(tuned=True).key]
        tags = {"optuna.study": study.name, "optuna.refit_of_trial": str(study.best)}
        run.parent.store.log(refit.run_id, tags=tags)
        describe_trial(run.parent.store, study.chosen_run_id, study.about_chosen, refit.run_id)
    return results


def _plan(tuning: Tuning, execution: Execution, listener: Listener) -> Request:
    from mt_bench.bench.choices import choose_all
    from mt_bench.bench.plan import make_plan
    from mt_bench.bench.settings import Settings
    from mt_bench.estimators.registry import suite

    options = _checked_options(tuning)
    Settings.saved_in((execution.output or Path(OUTPUT)) / _SETTINGS)  # it will be added to, so it must be readable
    methods = tuning.methods or suite("tune")
    settings = Settings.parse(tuning.set, methods)
    choices = {choice.label: choice for choice in choose_all(methods, "standard")}
    _require_search_spaces(choices.values())
    profile = tuning.profile or "standard"
    seed = tuning.seed or 0
    plan = make_plan(tuning.tasks or ["synthetic"], methods, profile, 1, seed, settings)
    jobs = _feasible_jobs(plan.jobs, listener)
    fixed_names = []
    for job in jobs:
        choice = choices[job.label]
        fixed_names.append([*settings.overrides(job.task, choice.name, job.label), *choice.implied])
    return {
        "options": options,
        "jobs": [job.to_dict() for job in jobs],
        "held": fixed_names,
        "parameters": {
            "tasks": ",".join(dict.fromkeys(job.task for job in jobs)),
            "methods": ",".join(methods),
            **options,
            "profile": profile,
            "seed": seed,
            "set": " ".join(tuning.set),
        },
        "command": command_line(["tune"], tuning),
        "output": OUTPUT,
    }


def _checked_options(tuning: Tuning) -> dict[str, Any]:
    """The arguments of the tuner's `Options`."""
    from mt_bench.datasets.task import N_FOLDS

    options: dict[str, Any] = {"trials": 20, "folds": 3}
    for name in ("trials", "folds", "pareto", "max_violation", "max_seconds"):
        value = getattr(tuning, name)
        if value is not None:
            options[name] = value
    require_number("--trials", options["trials"], 1, whole=True)
    require_number("--folds", options["folds"], 1, N_FOLDS, whole=True)
    require_number("--max-violation", options.get("max_violation", 0), 0)
    require_number("--max-seconds", options.get("max_seconds", 1), 0, above=True)
    return options


def _require_search_spaces(choices: Iterable["Choice"]) -> None:
    from mt_bench.estimators.registry import all_methods, find_method

    for choice in choices:
        if find_method(choice.source).space is None:
            tunable = ", ".join(name for name, record in all_methods().items() if record.space)
            raise InputError(
                f"{choice.label} has no search space. Tune one of {tunable}, or a class of your own that has one, "
                "such as search_space = {'alpha': (0.01, 10.0)}."
            )


def _feasible_jobs(jobs: Sequence["Job"], listener: Listener) -> list["Job"]:
    """The jobs whose method can do their task. The listener is told of the others."""
    from mt_bench.bench.plan import check
    from mt_bench.datasets import catalogue

    feasible = []
    for job in jobs:
        task, split = catalogue.load(job.source)
        reason = check(task, split, job.method, dict(job.parameters))
        if reason:
            listener.say(f"Skipping {job.label} on {job.task}: {reason}")
        else:
            feasible.append(job)
    if not feasible:
        raise InputError(
            "None of these methods can do these tasks. Choose others; `mt-bench list` shows what each does."
        )
    return feasible


def _build(storage: "Storage", request: Request) -> list["Tuner"]:
    from mt_bench.bench.job import Job
    from mt_bench.tuning.tuner import Options, Tuner

    options = Options(**request["options"])
    jobs = [Job(**fields) for fields in request["jobs"]]
    resumed_studies = request.get("studies") or [None] * len(jobs)
    return [
        Tuner(storage, job, options, fixed_names, resumed)
        for job, fixed_names, resumed in zip(jobs, request["held"], resumed_studies, strict=True)
    ]
