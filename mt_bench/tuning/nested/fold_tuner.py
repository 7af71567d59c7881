"""The search of one job."""

import hashlib
import inspect
import itertools
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from mt_bench.bench.evaluation import FIT_TIMES
from mt_bench.bench.job import Job, Result
from mt_bench.estimators.registry import find_method
from mt_bench.selection.internals import get_attribute
from mt_bench.selection.trials import ENDED, counted_trials, finished_folds, is_default
from mt_bench.tracking.code import code_digest
from mt_bench.tracking.tuned_jobs import SearchOutcome
from mt_bench.tuning.storage import Storage
from mt_bench.tuning.tuner import Options, Tuner


def code_digests(job: Job) -> dict[str, str]:
    """Of mt-bench, of the job's plug-in files, and of the module that defines its class, which may be a package's."""
    digests = {"mt-bench code": code_digest(), "plug-in code": job.plugin_digest()}
    with suppress(OSError, TypeError):  # a compiled module has no source
        source = Path(inspect.getfile(find_method(job.method).estimator_class())).read_bytes()
        digests["estimator's code"] = hashlib.sha256(source).hexdigest()[:16]
    return digests


class FoldTuner(Tuner):
    """A `Tuner` that sees only the job's training rows, and whose study belongs to this one job of one run.

    `code` is what `code_digests` gave when the run started.
    """

    def __init__(self, storage: Storage, job: Job, run_id: str, code: Mapping[str, str]) -> None:
        assert job.search is not None
        self.planned = job
        self._n_trials = job.search["trials"]
        self._name = f"{job.task}/{job.label}/fold {job.fold}/{run_id[:8]}"
        self._own_identity = {"run": run_id, "outer fold": job.fold, "search": job.search, **code}
        options = Options(
            trials=self._n_trials,
            folds=job.search["inner_folds"],
            max_violation=job.search["max_violation"],
            max_seconds=job.search["max_seconds"] or math.inf,  # a limit would make the result depend on the machine
        )
        super().__init__(storage, replace(job, search=None, outer_fold=job.fold), options, job.search["held"])

    def _open_study(self, identity: dict[str, Any], resumed: str | None) -> tuple[optuna.Study, str]:
        """A resumed run tries its failed jobs again. So a study that ended with nothing to offer is passed over."""
        for attempt in itertools.count(1):
            study, note = self.storage.study(self._name, ["loss"], identity | self._own_identity | {"attempt": attempt})
            has_ended = len(counted_trials(study, *ENDED)) >= self._n_trials
            if not has_ended or counted_trials(study, TrialState.COMPLETE):
                break
        return study, note

    def remaining(self, parent_id: str) -> int:
        return self._n_trials - len(self.trials(TrialState.RUNNING, *ENDED))

    def study_note(self) -> list[str]:
        rows = f"Its trials see only the training rows of fold {self.planned.fold} of {self.planned.task}."
        return [*super().study_note(), rows]

    def outcome(self) -> SearchOutcome | Result:
        """Once all trials have ended: what was chosen or, if no trial is complete, how the job ends."""
        best, _ = self.selector.choice()
        trials = {trial.number: trial for trial in self.trials(*ENDED)}
        if best is None:
            default = next(trial for trial in trials.values() if is_default(trial))
            reason = default.user_attrs["reason"]
            if default.state == TrialState.PRUNED:  # it is never cut short, so the method refused these rows
                return Result(self.planned, "skipped", reason)
            return Result(self.planned, "failed", f"No trial was completed. The first failed with: {reason}")

        parameters = get_attribute(trials[best], "parameters")
        searched = [dimension.name for dimension in self._space.dimensions if dimension.applies(parameters)]
        figures = {
            "search_trials": len(trials),
            "search_failed_trials": len(self.trials(TrialState.FAIL)),
            "search_kept_default": is_default(trials[best]),
            "search_within_budget": trials[best].user_attrs["within_budget"],
            "search_loss": trials[best].user_attrs["loss"],
            **self._time_spent(),
        }
        chosen = {name: parameters[name] for name in searched}
        return SearchOutcome(parameters, chosen, {name: float(value) for name, value in figures.items()}, best)

    def _time_spent(self) -> dict[str, float]:
        """On the fits of all trials, also those that were pruned, failed or ran out of time."""
        fits = []
        for trial in self.trials(*ENDED):
            fits += [*finished_folds(trial), get_attribute(trial, "cut_short", {})]
        return {f"search_{name}": sum(fit.get(name, 0.0) for fit in fits) for name in FIT_TIMES}
