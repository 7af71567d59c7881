"""Running the jobs that have a search.

Each job keeps one worker busy: with its trials, one after the other, and then with its final fit. So every trial is
drawn from the same earlier results, however many workers there are.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mt_bench._utils import interrupts
from mt_bench.bench.evaluation import load_rows
from mt_bench.bench.executor import Executor, Lost
from mt_bench.bench.job import Job, Result
from mt_bench.bench.plan import check
from mt_bench.errors import DataUnavailableError, InputError, UnsupportedError
from mt_bench.tracking.jobs import record_lost_job, record_without_fit
from mt_bench.tracking.parent import Parent
from mt_bench.tracking.trials import describe_trial
from mt_bench.tracking.tuned_jobs import fit_chosen_setting, open_tuned_job
from mt_bench.tuning.coordinator import Coordinator, requeue_stale
from mt_bench.tuning.nested.fold_tuner import FoldTuner, code_digests
from mt_bench.tuning.storage import Storage

_RUN_ATTRIBUTE = "job_run_id"  # of a study


@dataclass(eq=False)
class _OpenJob:
    run: Parent  # the job's own, of which its trials are children
    tuner: FoldTuner
    coordinator: Coordinator


class TunedJobRunner:
    """`say` gets a line about each trial.

    Make it before any job runs: a plug-in's file may be edited later, while the workers keep what they have loaded.
    """

    def __init__(
        self, parent: Parent, storage: Storage, jobs: Sequence[Job], executor: Executor, say: Callable[[str], None]
    ) -> None:
        self._parent = parent
        self._studies = storage
        self._executor = executor
        self._waiting = [(job, code_digests(job)) for job in jobs]
        self._say = say
        self._open: list[_OpenJob] = []

    def run(self, on_result: Callable[[Result], None]) -> None:
        """Run the jobs. One that fails does not stop the others."""
        self._on_result = on_result
        try:
            while self._waiting or self._open:
                if self._waiting and len(self._open) < self._executor.slots:
                    with interrupts.held():
                        self._start(*self._waiting.pop(0))
                else:
                    ticket, outcome = self._executor.next_done()
                    with interrupts.held():
                        self._receive(ticket, outcome)
        except BaseException:
            # If the storage is what failed, the first error is the one to report, and a resume does this.
            with suppress(Exception), interrupts.held():
                self._executor.close()
                for job in self._open:
                    requeue_stale(job.run, [job.tuner])
            raise

    def _start(self, job: Job, code: dict[str, str]) -> None:
        tuner = self._tuner_or_result(job, code)
        if isinstance(tuner, Result):
            self._on_result(record_without_fit(self._parent, tuner))
            return
        if tuner.note:
            self._say(tuner.note)
        study = tuner.study
        run_id = open_tuned_job(self._parent, job, study.study_name, study.user_attrs.get(_RUN_ATTRIBUTE))
        study.set_user_attr(_RUN_ATTRIBUTE, run_id)
        run = Parent(self._parent.store, run_id)
        requeue_stale(run, [tuner])
        opened = _OpenJob(run, tuner, Coordinator(run, [tuner], self._executor, self._say, slots=1))
        self._open.append(opened)
        opened.coordinator.write_notes()
        self._advance(opened)

    def _tuner_or_result(self, job: Job, code: dict[str, str]) -> FoldTuner | Result:
        """A result, if the job ends before its first trial."""
        try:
            reason_to_skip = check(*load_rows(job), job.method, dict(job.parameters))
            if reason_to_skip:
                return Result(job, "skipped", reason_to_skip)
            return FoldTuner(self._studies, job, self._parent.run_id, code)
        except DataUnavailableError as error:
            return Result(job, "failed" if job.digest else "skipped", str(error))
        except UnsupportedError as error:
            return Result(job, "skipped", str(error))
        except (InputError, ValueError) as error:  # scikit-learn raises the second for too few rows to fold
            return Result(job, "failed", f"Its search could not start. {error}")

    def _advance(self, job: _OpenJob) -> None:
        """Start the job's next trial unless one is under way or, after the last, its final fit."""
        job.coordinator.fill_free_slots()
        if not job.coordinator.is_idle:
            return
        job.coordinator.write_notes()
        outcome = job.tuner.outcome()
        if isinstance(outcome, Result):
            self._end(job, record_without_fit(self._parent, outcome, job.run.run_id))
        else:
            describe_trial(job.run.store, job.tuner.chosen_run_id(), job.tuner.about_chosen(), job.run.run_id)
            self._executor.submit(job, fit_chosen_setting, job.run.store, job.run.run_id, job.tuner.planned, outcome)

    def _receive(self, ticket: _OpenJob | int, outcome: Any) -> None:
        """The ticket of a final fit is its job, and any other is that of a trial's fold."""
        if not isinstance(ticket, _OpenJob):
            job = next(job for job in self._open if job.coordinator.awaits(ticket))
            job.coordinator.receive(ticket, outcome)
            self._advance(job)
        elif isinstance(outcome, Lost):
            self._end(ticket, record_lost_job(self._parent, ticket.tuner.planned, outcome.reason))
        else:
            self._end(ticket, outcome)

    def _end(self, job: _OpenJob, result: Result) -> None:
        self._open.remove(job)
        self._on_result(result)
