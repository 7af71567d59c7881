"""Running searches. One process asks Optuna for trials and tells it their values, and workers fit the folds."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import optuna
from optuna.trial import FrozenTrial, TrialState

from mt_bench._utils import interrupts
from mt_bench.bench.evaluation import FIT_TIMES
from mt_bench.bench.executor import Executor, Lost
from mt_bench.bench.job import Job, Status
from mt_bench.selection import internals
from mt_bench.selection.goal import is_judged_by
from mt_bench.selection.trials import ENDED, Fold, finished_folds, is_default
from mt_bench.tracking.code import code_digest
from mt_bench.tracking.parent import Parent, is_alive, this_process
from mt_bench.tracking.trials import FoldResult, abandon_trial, describe_trial, end_trial, run_fold, start_trial
from mt_bench.tuning.notes import write_note
from mt_bench.tuning.search import Search


@dataclass
class _OpenTrial:
    search: Search
    trial: optuna.Trial
    job: Job
    run_id: str
    folds: list[Fold]  # those that are finished


def requeue_stale(parent: Parent, searches: Sequence[Search]) -> None:
    """Fail the RUNNING trials that nobody works on, and enqueue them again with their finished folds."""
    for search in searches:
        with interrupts.held(), search.storage.lock:
            for trial in search.study.get_trials(states=(TrialState.RUNNING,)):
                _requeue_if_stale(parent, search.study, trial)


def _requeue_if_stale(parent: Parent, study: optuna.Study, trial: FrozenTrial) -> None:
    attributes = trial.user_attrs
    is_ours = attributes.get("parent_run_id") == parent.run_id
    if not is_ours:
        # A process on another machine may be alive, so its trials wait for --resume.
        process = internals.get_attribute(trial, "process")
        if process and is_alive(process) is not False:
            return
        if "run_id" in attributes:  # the parent run closes only its own children
            abandon_trial(parent.store, attributes["run_id"])
    if not attributes.get("interrupted"):
        study.add_trial(internals.successor(trial))
        internals.editable(study, trial).set_user_attr("interrupted", True)
    study.tell(trial.number, state=TrialState.FAIL)


class Coordinator:
    """Runs the searches' trials, a fold at a time, as children of `parent`.

    `on_trial` gets a line about each trial that ends. It keeps `slots` trials open, or one for each worker.
    """

    def __init__(
        self,
        parent: Parent,
        searches: Sequence[Search],
        executor: Executor,
        on_trial: Callable[[str], None],
        slots: int | None = None,
    ) -> None:
        self._parent = parent
        self._searches = searches
        self._executor = executor
        self._on_trial = on_trial
        self._slots = slots or executor.slots
        self._running: list[_OpenTrial] = []
        self._awaiting_default: list[_OpenTrial] = []  # they have all their folds, but cannot be ranked yet

    def run(self) -> None:
        """Run all remaining trials.

        Ctrl-C takes effect only between two steps or during a fold, so that both stores agree on every trial.
        """
        try:
            self.write_notes()
            while True:
                with interrupts.held():
                    self.fill_free_slots()
                if self.is_idle:
                    break
                ticket, outcome = self._executor.next_done()
                with interrupts.held():
                    self.receive(ticket, outcome)
            self.write_notes()
        except BaseException:
            # If the storage is what failed, the first error is the one to report, and a resume does this.
            with suppress(Exception), interrupts.held():
                self._executor.close()
                requeue_stale(self._parent, self._searches)
            raise

    @property
    def is_idle(self) -> bool:
        """After `fill_free_slots`, this means that no trial remains."""
        return not self._running

    def awaits(self, ticket: object) -> bool:
        """Whether the executor's ticket is that of a fold of ours."""
        return any(id(running) == ticket for running in self._running)

    def write_notes(self) -> None:
        """Bring the notes up to date. Which trial is the chosen one changes as others end."""
        for search in self._searches:
            with interrupts.held():
                runs = {"the chosen trial's run": search.chosen_run_id(), "the command's run": self._parent.run_id}
                write_note(search.study, search.study_note(), self._parent.store, runs)
                for name, value in search.headlines().items():
                    search.study.set_user_attr(name, value)
                for trial in search.trials(*ENDED):
                    self._write_trial_note(search, trial)

    def _write_trial_note(self, search: Search, trial: FrozenTrial) -> None:
        run_id = trial.user_attrs.get("run_id")
        if run_id:
            editable = internals.editable(search.study, trial)
            write_note(editable, search.trial_note(trial), self._parent.store, {"its run": run_id})

    def fill_free_slots(self) -> None:
        """Start trials, and submit a fold of each."""
        while len(self._running) < self._slots:
            search = self._next_search()
            if search is None:
                return
            self._advance(self._start(search))

    def _next_search(self) -> Search | None:
        """The unfinished search with the fewest workers, so that each sampler sees as many results as it can."""
        for search in sorted(self._searches, key=lambda search: len(self._running_in(search))):
            if search.remaining(self._parent.run_id) > 0:
                return search
        return None

    def _running_in(self, search: Search) -> list[_OpenTrial]:
        return [running for running in self._running if running.search is search]

    def _start(self, search: Search) -> _OpenTrial:
        with search.storage.lock:
            trial, parameters = search.ask(self._parent.run_id)
            internals.set_attribute(trial, "process", this_process())
            trial.set_user_attr("parent_run_id", self._parent.run_id)
            folds = finished_folds(trial)
            if not folds:  # otherwise the trial began under the code that it names, if any
                trial.set_user_attr("code_digest", code_digest())
        job = dataclasses.replace(search.job, parameters=parameters)
        run_id = start_trial(self._parent, job, search.study.study_name, trial.number)
        trial.set_user_attr("run_id", run_id)
        internals.set_attribute(trial, "parameters", parameters)
        running = _OpenTrial(search, trial, job, run_id, folds)
        self._running.append(running)
        return running

    def _advance(self, running: _OpenTrial) -> None:
        """Complete the trial, prune it, or submit its next fold."""
        search = running.search
        # This is asked after the last fold too, as a search may report the loss here.
        reason = search.reason_to_prune(running.trial, running.folds) if running.folds else ""
        if len(running.folds) == search.n_folds:
            self._complete(running)
        elif reason:
            self._end(running, "pruned", reason)
        else:
            job = dataclasses.replace(running.job, fold=len(running.folds))
            max_seconds = search.max_seconds(running.trial)
            store = self._parent.store
            self._executor.submit(id(running), run_fold, store, running.run_id, job, search.curves, max_seconds)

    def _complete(self, running: _OpenTrial) -> None:
        others = [other for other in self._running_in(running.search) if other is not running]
        if any(is_default(other.trial) for other in others):
            self._free_slot_of(running)
            self._awaiting_default.append(running)
        else:
            self._end(running, "ok")

    def _free_slot_of(self, running: _OpenTrial) -> None:
        self._running = [other for other in self._running if other is not running]

    def receive(self, ticket: int, outcome: FoldResult | Lost) -> None:
        """Take a fold's result. Its trial ends, or its next fold is submitted."""
        running = next(running for running in self._running if id(running) == ticket)
        if isinstance(outcome, Lost):
            self._end(running, "failed", outcome.reason)
        elif outcome.result.status != "ok":
            internals.set_attribute(running.trial, "cut_short", dict(outcome.result.metrics))
            self._end(running, "pruned" if outcome.result.status == "skipped" else "failed", outcome.result.reason)
        else:
            running.folds.append(_as_fold(outcome))
            internals.set_attribute(running.trial, "folds", running.folds)
            self._advance(running)

    def _end(self, running: _OpenTrial, status: Status, reason: str = "") -> None:
        search = running.search
        trial = running.trial
        figures, objectives = search.conclude(trial, running.folds)
        if status == "ok" and not (objectives and all(map(math.isfinite, objectives))):
            status = "failed"
            reason = "Its validation figures are not finite."
        if reason:
            trial.set_user_attr("reason", reason)
        # The run ends first. If we are killed in between, the trial is taken up again with all its folds done.
        end_trial(self._parent.store, running.run_id, status, reason, figures)
        if status == "ok":
            search.study.tell(trial, objectives, TrialState.COMPLETE)
        elif status == "pruned":
            internals.prune(trial, search.values_of_pruned())
        else:
            search.study.tell(trial, state=TrialState.FAIL)
        self._write_trial_note(search, internals.frozen(trial))
        if status == "ok":
            describe_trial(self._parent.store, running.run_id, search.trial_summary(internals.frozen(trial)))
        self._free_slot_of(running)
        outcome = _figures_in_words(figures) if status == "ok" else f"{status}. {reason}"
        self._on_trial(f"{search.study.study_name} trial {trial.number}: {outcome}")
        if is_default(trial):
            self._end_trials_awaiting_default(search)

    def _end_trials_awaiting_default(self, search: Search) -> None:
        ready = [waiting for waiting in self._awaiting_default if waiting.search is search]
        self._awaiting_default = [waiting for waiting in self._awaiting_default if waiting.search is not search]
        for waiting in ready:
            self._end(waiting, "ok")


def _as_fold(outcome: FoldResult) -> Fold:
    metrics = outcome.result.metrics
    fold: Fold = {name: metrics[name] for name in metrics if is_judged_by(name) or name in FIT_TIMES}
    if outcome.curves:
        fold["curves"] = outcome.curves
    else:
        fold["blocks"] = outcome.blocks
    return fold


def _figures_in_words(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3g}" for name, value in figures.items() if name != "fit_cpu_seconds")
