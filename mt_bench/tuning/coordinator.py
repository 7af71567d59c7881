"""One process asks and tells, and the executor's workers fit the folds."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from mt_bench._utils import interrupts
from mt_bench.bench.executor import Executor, Lost
from mt_bench.bench.job import Job, Status
from mt_bench.tracking.code import code_digest
from mt_bench.tracking.parent import Parent, is_alive, this_process
from mt_bench.tracking.trials import FoldResult, abandon_trial, end_trial, run_fold, start_trial
from mt_bench.tuning.ledger import recall, remember, successor
from mt_bench.tuning.notes import write_note
from mt_bench.tuning.storage import Storage

Fold = dict[str, Any]  # the validation figures of a finished fold, its "blocks" and its "curves"
_STATES = {"ok": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Search(ABC):
    """What decides the trials of one study. `job` has the task, the method and the parameters to start from."""

    study: optuna.Study
    curves: Sequence[str] = ()

    def __init__(self, storage: Storage, job: Job, n_folds: int) -> None:
        self.storage, self.n_folds = storage, n_folds
        self.job = dataclasses.replace(job, blind=True, details=False)
        self.note = ""

    @abstractmethod
    def remaining(self, parent_id: str) -> int:
        """How many more trials this parent run has to start."""

    @abstractmethod
    def ask(self, parent_id: str) -> tuple[optuna.Trial, dict[str, Any]]:
        """The next trial, and the estimator's parameters for it."""

    @abstractmethod
    def conclude(self, trial: optuna.Trial, folds: list[Fold]) -> tuple[dict[str, float], list[float]]:
        """The figures of a trial that has ended and, if it finished all its folds, the study's objectives."""

    @abstractmethod
    def explanation(self) -> list[str]:
        """The lines of the study's note."""

    def lines_about(self, trial: FrozenTrial) -> list[str]:
        """The lines of an ended trial's note."""
        state = {"FAIL": "failed"}.get(trial.state.name, trial.state.name.lower())
        done = f"{len(recall(trial, 'folds', ()))} of {self.n_folds} fold(s)"
        return [f"Trial {trial.number}: {state}, after {done}.", trial.user_attrs.get("reason", "")]

    def max_seconds(self, trial: optuna.Trial) -> float | None:
        return None

    def reason_to_prune(self, trial: optuna.Trial, folds: list[Fold]) -> str:
        return ""

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        """The study's trials, without those that were interrupted and so have a successor."""
        found = self.study.get_trials(deepcopy=False, states=states or None)
        return [trial for trial in found if not trial.user_attrs.get("interrupted")]

    def code_digests(self) -> list[str | None]:
        """The digest of the code that made each trial whose folds will be used."""
        return [
            t.user_attrs.get("code_digest") for t in self.trials() if t.state != TrialState.FAIL and recall(t, "folds")
        ]


@dataclass
class _Running:
    search: Search
    trial: optuna.Trial
    job: Job
    run_id: str
    folds: list[Fold]


class Coordinator:
    """Runs the searches' trials, a fold at a time. `on_trial` gets a line about each trial that ends."""

    def __init__(self, parent: Parent, searches: Sequence[Search], executor: Executor) -> None:
        self._parent, self._searches, self._executor = parent, searches, executor
        self._running: list[_Running] = []
        self._held: list[_Running] = []  # they are done, and wait for the default that they are measured against

    def requeue_stale(self) -> None:
        """Fail the RUNNING trials that nobody works on, and enqueue them again with their finished folds."""
        for search in self._searches:
            with interrupts.held(), search.storage.lock:
                for stale in search.study.get_trials(states=(TrialState.RUNNING,)):
                    attributes = stale.user_attrs
                    # A process on another machine may be alive, so its trials wait for --resume.
                    in_use = (process := recall(stale, "process")) and is_alive(process) is not False
                    ours = attributes.get("parent_run_id") == self._parent.run_id
                    if in_use and not ours:
                        continue
                    if "run_id" in attributes and not ours:  # the parent run closes its own children
                        abandon_trial(self._parent.store, attributes["run_id"])
                    if not attributes.get("interrupted"):
                        search.study.add_trial(successor(stale))
                        optuna.Trial(search.study, stale._trial_id).set_user_attr("interrupted", True)
                    search.study.tell(stale.number, state=TrialState.FAIL)

    def run(self, on_trial: Callable[[str], None]) -> None:
        """Ctrl-C takes effect only between two steps or during a fold, so that both stores agree on every trial."""
        self._on_trial = on_trial
        try:
            self._annotate()
            while True:
                with interrupts.held():
                    while len(self._running) < self._executor.slots and (search := self._neediest()):
                        self._advance(self._start(search))
                if not self._running:
                    return self._annotate()
                running, outcome = self._executor.next_done()
                with interrupts.held():
                    self._receive(running, outcome)
        except BaseException:
            # If the storage is what failed, the first error is the one to report, and a resume does this.
            with suppress(Exception), interrupts.held():
                self._executor.close()
                self.requeue_stale()
            raise

    def _annotate(self) -> None:
        """Bring the notes up to date. Which trial is the chosen one changes as others end."""
        for search in self._searches:
            with interrupts.held():
                write_note(search.study, search.explanation(), self._parent.store, self._parent.run_id)
                for trial in search.trials(*_STATES.values()):
                    self._annotate_trial(search, trial)

    def _annotate_trial(self, search: Search, trial: FrozenTrial) -> None:
        if run_id := trial.user_attrs.get("run_id"):
            write_note(
                optuna.Trial(search.study, trial._trial_id), search.lines_about(trial), self._parent.store, run_id
            )

    def _neediest(self) -> Search | None:
        """Workers spread over the studies, so that each sampler sees as many results as it can."""
        by_load = sorted(self._searches, key=lambda search: sum(r.search is search for r in self._running))
        return next((search for search in by_load if search.remaining(self._parent.run_id) > 0), None)

    def _start(self, search: Search) -> _Running:
        with search.storage.lock:
            trial, parameters = search.ask(self._parent.run_id)
            remember(trial, "process", this_process())
            trial.set_user_attr("parent_run_id", self._parent.run_id)
            if not (folds := recall(trial, "folds", [])):  # else the trial began under the code that it names, if any
                trial.set_user_attr("code_digest", code_digest())
        job = dataclasses.replace(search.job, parameters=parameters)
        run_id = start_trial(self._parent, job, search.study.study_name, trial.number)
        trial.set_user_attr("run_id", run_id)
        remember(trial, "parameters", parameters)
        self._running.append(_Running(search, trial, job, run_id, list(folds)))
        return self._running[-1]

    def _advance(self, running: _Running) -> None:
        search, trial, folds = running.search, running.trial, running.folds
        reason = search.reason_to_prune(trial, folds) if folds else ""
        others = [other for other in self._running if other is not running]
        if len(folds) == search.n_folds:
            if any(other.search is search and other.trial.user_attrs.get("default") for other in others):
                self._running, self._held = others, [*self._held, running]
            else:
                self._end(running, "ok")
        elif reason:
            self._end(running, "pruned", reason)
        else:
            job, limit = dataclasses.replace(running.job, fold=len(folds)), search.max_seconds(trial)
            self._executor.submit(id(running), run_fold, self._parent.store, running.run_id, job, search.curves, limit)

    def _receive(self, ticket: int, outcome: FoldResult | Lost) -> None:
        running = next(running for running in self._running if id(running) == ticket)
        if isinstance(outcome, Lost):
            self._end(running, "failed", outcome.reason)
        elif outcome.result.status != "ok":
            self._end(running, "pruned" if outcome.result.status == "skipped" else "failed", outcome.result.reason)
        else:
            figures = {
                n: v for n, v in outcome.result.metrics.items() if n.startswith("val_") or n == "fit_cpu_seconds"
            }
            running.folds.append(
                figures | ({"curves": outcome.curves} if outcome.curves else {"blocks": outcome.blocks})
            )
            remember(running.trial, "folds", running.folds)
            self._advance(running)

    def _end(self, running: _Running, status: Status, reason: str = "") -> None:
        study, trial = running.search.study, running.trial
        figures, objectives = running.search.conclude(trial, running.folds)
        if status == "ok" and not (objectives and all(map(math.isfinite, objectives))):
            status, reason = "failed", "Its validation figures are not finite."
        if reason:
            trial.set_user_attr("reason", reason)
        # The run ends first. If we are killed in between, the trial is taken up again with all its folds done.
        end_trial(self._parent.store, running.run_id, status, reason, figures)
        if status == "pruned":  # `tell` would pass the loss of its first folds off as its value
            trial.storage.set_trial_state_values(trial._trial_id, TrialState.PRUNED)
        else:
            study.tell(trial, objectives if status == "ok" else None, _STATES[status])
        self._annotate_trial(running.search, trial.storage.get_trial(trial._trial_id))
        self._running = [other for other in self._running if other is not running]
        told = ", ".join(f"{name} {value:.3g}" for name, value in figures.items() if name != "fit_cpu_seconds")
        self._on_trial(f"{study.study_name} trial {trial.number}: {told if status == 'ok' else f'{status}. {reason}'}")
        if trial.user_attrs.get("default"):
            released = [held for held in self._held if held.search is running.search]
            self._held = [held for held in self._held if held.search is not running.search]
            for held in released:
                self._end(held, "ok")
