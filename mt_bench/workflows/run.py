"""`mt-bench run` as a function."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_bench._utils.listener import Listener, Silent
from mt_bench.errors import InputError
from mt_bench.workflows.benchmark import Benchmark, run_benchmark
from mt_bench.workflows.options import Execution
from mt_bench.workflows.shape_flags import as_names

if TYPE_CHECKING:
    import pandas as pd


def run(
    tasks: str | Sequence[str] = (),
    methods: str | Sequence[str] = (),
    *,
    profile: str | None = None,
    folds: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | Sequence[str] = (),
    tune: int | None = None,
    inner_folds: int | None = None,
    max_violation: float | None = None,
    max_seconds: float | None = None,
    storage: str | Path | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    resume: str | None = None,
    output: str | Path | None = None,
    against: str | Path | None = None,
    listener: Listener | None = None,
) -> "pd.DataFrame":
    """Compare methods on tasks, log the jobs to MLflow and write a report, as `mt-bench run` does.

    Parameters
    ----------
    tasks : str or list of str, default=()
        Names of tasks or suites, task files, or .py files of tasks. The default is the six datasets of the thesis.
    methods : str or list of str, default=()
        Names of methods, or plug-ins such as "mine.py:Mine". The default is those that suit each task.
    profile : {"quick", "standard", "thesis"}, optional
        The number of folds and each method's settings. The default is "quick".
    folds : int, optional
        Run only this many folds of each task.
    seed : int, optional
        The seed of training and of the searches. It never changes the splits. The default is 0.
    settings : dict or list of str, default=()
        A dict maps "method.parameter" to a value. A list holds what `--set` takes. No search changes these.
    tune : int, optional
        In each fold, first try this many settings of each method that has a search space, on the training rows alone.
    inner_folds : int, optional
        Score a trial on this many of five inner folds. The default is 3.
    max_violation : float, optional
        The budget on a trial's validation violation. The default depends on the task's constraints.
    max_seconds : float, optional
        The CPU time after which a fit prunes its trial. By default there is no limit.
    storage : str or Path, optional
        The SQLite file or the database URL of the Optuna studies. The default is MT_BENCH_STORAGE, or optuna.db.
    jobs : int, default=1
        The number of worker processes. A script that asks for several needs `if __name__ == "__main__":`.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the jobs.
    resume : str, optional
        The id of an interrupted run, to finish it as it was planned.
    output : str or Path, optional
        The folder of the report. The default is "results".
    against : str or Path, optional
        The folder of another report, among whose methods these are ranked.
    listener : Listener, optional
        It is told what the command would print. By default nothing is shown.

    Returns
    -------
    DataFrame
        A row for each job, as in results.csv. A job that fails raises nothing: see its "status" and "reason".

    Examples
    --------
    >>> import mt_bench
    >>> results = mt_bench.run("synthetic", ["trees"], tune=2, inner_folds=1, settings={"trees.max_iter": 10})
    >>> results[["method", "status", "search_trials"]].to_dict("records")
    [{'method': 'trees-tuned', 'status': 'ok', 'search_trials': 2.0}]
    """
    from mt_bench.reporting.tables import results_table

    benchmark = Benchmark(
        tasks=list(as_names(tasks)) or None,
        methods=list(as_names(methods)) or None,
        profile=profile,
        folds=folds,
        seed=seed,
        set=_as_typed(settings),
        tune=tune,
        inner_folds=inner_folds,
        max_violation=max_violation,
        max_seconds=max_seconds,
    )
    execution = Execution(
        jobs=jobs,
        scheduler=scheduler,
        resume=resume,
        output=Path(output) if output else None,
        storage=str(storage) if storage else None,
        against=Path(against) if against else None,
    )
    return results_table(run_benchmark(benchmark, execution, listener or Silent()))


def _as_typed(settings: Mapping[str, Any] | Sequence[str]) -> list[str]:
    """As the values of --set. A run stores its plan as text, for its workers and for a resume."""
    if not isinstance(settings, Mapping):
        return list(as_names(settings))
    typed = []
    for name, value in settings.items():
        try:
            typed.append(f"{name}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}")
        except TypeError:
            raise InputError(
                f"The setting {name} must be a plain number, word or list, not {value!r}. "
                "Name a class as text, such as 'sklearn.svm:SVR'."
            ) from None
    return typed
