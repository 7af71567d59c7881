"""Running jobs as child runs, and reading their results back."""

import dataclasses
import json
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from mlflow.entities import Run

from mt_bench._utils import interrupts
from mt_bench.bench.evaluation import evaluate
from mt_bench.bench.executor import Executor, Lost
from mt_bench.bench.job import Job, Result
from mt_bench.errors import InputError, ServiceError, SolverError, is_full_disk
from mt_bench.tracking.code import CODE_TAG, reuse_note
from mt_bench.tracking.describing import description, job_name, link
from mt_bench.tracking.parent import Parent, code_version
from mt_bench.tracking.recorder import RunRecorder
from mt_bench.tracking.store import DESCRIPTION_TAG, LONGEST_TAG, PARENT_TAG, REASON_TAG, STATUS_TAG, Store

_KEY_TAG = "mt_bench.job_key"
_JOB_TAG = "mt_bench.job"
_RESULT_TAG = "mt_bench.result"
_PLUGIN_TAG = "mt_bench.plugin_digest"
_IN_ARTIFACT = "in the artifact of this name"


def run_job(parent: Parent, job: Job) -> Result:
    """Evaluate `job` in a new child run. This is what a worker calls."""
    started = time.perf_counter()
    store = parent.store
    run_id = start_job(parent, job)
    recorder = _recorder(store, run_id, job)
    recorder.seconds = time.perf_counter() - started
    return finish_job(store, run_id, recorder, guarded_evaluate(job, recorder))


def guarded_evaluate(job: Job, recorder: RunRecorder) -> Result:
    """`evaluate`, with the job's own errors turned into a failed result. A fault around it stops the run."""
    try:
        return evaluate(job, recorder)
    except Exception as error:
        if isinstance(error, ServiceError) or is_full_disk(error) or interrupts.requested():
            raise
        recorder.note("traceback", traceback.format_exc()[-5000:])
        is_expected = isinstance(error, InputError | SolverError | FloatingPointError)
        reason = str(error) if is_expected else f"{type(error).__name__}: {error}"
        return Result(job, "failed", reason[:1000])


def start_job(parent: Parent, job: Job) -> str:
    """Start the job's run, and return its id."""
    store = parent.store
    tags = {_KEY_TAG: job.key}
    digest = job.plugin_digest()
    if digest:
        tags[_PLUGIN_TAG] = digest
    job_json = json.dumps(job.to_dict())
    if len(job_json) <= LONGEST_TAG:
        return store.start(job_name(job), parent.run_id, tags | {_JOB_TAG: job_json})
    run_id = store.start(job_name(job), parent.run_id, tags)
    store.log(run_id, tags=_as_tag(store, run_id, _JOB_TAG, job.to_dict()))
    return run_id


def _as_tag(store: Store, run_id: str, tag: str, content: dict[str, Any]) -> dict[str, str]:
    """MLflow cuts a long tag short. So long content is saved as an artifact, and the tag only says so."""
    text = json.dumps(content)
    if len(text) <= LONGEST_TAG:
        return {tag: text}
    store.save_json(run_id, f"{tag}.json", content)
    return {tag: _IN_ARTIFACT}


def _from_tag(store: Store, run: Run, tag: str) -> dict[str, Any] | None:
    """What `_as_tag` stored. It is None if that is absent, or if an earlier release let MLflow cut it short."""
    text = run.data.tags.get(tag)
    if text is None:
        return None
    try:
        content = store.load_json(run.info.run_id, f"{tag}.json") if text == _IN_ARTIFACT else json.loads(text)
    except json.JSONDecodeError:
        return None
    return None if content is None else dict(content)


def job_parameters(job: Job) -> dict[str, Any]:
    """The parameters that say which job a run is. They win over any of the estimator's that has the same name."""
    identity = {"task": job.task, "method": job.label, "fold": job.fold, "seed": job.seed, "dataset_digest": job.digest}
    return {**identity, "code_version": code_version()}


def _recorder(store: Store, run_id: str, job: Job) -> RunRecorder:
    return RunRecorder(store, run_id, job_name(job), {**job.parameters, **job_parameters(job)})


def finish_job(store: Store, run_id: str, recorder: RunRecorder, result: Result) -> Result:
    # The result is one tag, written in one transaction: a job has either finished or it has not.
    outcome: dict[str, Any] = {"status": result.status, "reason": result.reason, "metrics": dict(result.metrics)}
    if result.chosen:
        outcome["chosen"] = dict(result.chosen)
    lead = result.reason if result.status == "ok" else f"{result.status.capitalize()}: {result.reason}"
    lead = f"{lead} {recorder.about_kept_iteration}".strip()
    links = {"Open the report": link(store, store.get(run_id).data.tags[PARENT_TAG], "report.html")}
    tags = {DESCRIPTION_TAG: description(lead, recorder.constraints, result.metrics, links), STATUS_TAG: result.status}
    if result.reason:
        tags[REASON_TAG] = result.reason
    with recorder.timed():
        tags |= _as_tag(store, run_id, _RESULT_TAG, outcome)
    recorder.finish(result.metrics, tags)
    with recorder.timed():
        store.end(run_id, "FAILED" if result.status == "failed" else "FINISHED")
    return dataclasses.replace(result, run_id=run_id, log_seconds=recorder.seconds)


def logged_results(parent: Parent) -> dict[str, Result]:
    """Each job's latest result, by its key."""
    results = {}
    for run in parent.store.children(parent.run_id):
        outcome = _from_tag(parent.store, run, _RESULT_TAG)
        job = _from_tag(parent.store, run, _JOB_TAG)
        if outcome and job:
            results[run.data.tags[_KEY_TAG]] = Result(Job(**job), **outcome, run_id=run.info.run_id)
    return results


def finished_jobs(parent: Parent, jobs: Sequence[Job]) -> list[Job]:
    """Those of `jobs` that need not run again. A file's path is no part of a job's identity, as it may move."""
    results = logged_results(parent).values()
    done = {_key_without_paths(result.job) for result in results if result.status != "failed"}
    return [job for job in jobs if _key_without_paths(job) in done]


def _key_without_paths(job: Job) -> str:
    return dataclasses.replace(job, source="", method=job.method.rpartition(":")[2]).key


def job_digests(store: Store, parent_ids: Sequence[str]) -> list[str | None]:
    """The digest of the code that made each finished job of these runs."""
    digests = []
    for parent_id in dict.fromkeys(parent_ids):
        for run in store.in_experiment_of(parent_id).children(parent_id):
            tags = run.data.tags
            if _RESULT_TAG in tags and tags[STATUS_TAG] != "failed":
                digests.append(tags.get(CODE_TAG))
    return digests


def reuse_notes(parent: Parent, jobs: Sequence[Job]) -> list[str]:
    """What a resumed run should say about finished jobs that other code made."""
    advice = "To start afresh, run the first command again without --resume."
    notes = [reuse_note(job_digests(parent.store, [parent.run_id]), "finished jobs", advice)]
    n_edited = _count_jobs_of_edited_plugins(parent, jobs)
    if n_edited:
        notes.append(f"Note: {n_edited} finished job(s) come from another version of a plug-in. {advice}")
    return [note for note in notes if note]


def _count_jobs_of_edited_plugins(parent: Parent, jobs: Sequence[Job]) -> int:
    current_digests = {_key_without_paths(job): job.plugin_digest() for job in jobs}
    n_edited = 0
    for run in parent.store.children(parent.run_id):
        tags = run.data.tags
        if _PLUGIN_TAG in tags and tags.get(STATUS_TAG) == "ok":
            fields = _from_tag(parent.store, run, _JOB_TAG)
            if fields and tags[_PLUGIN_TAG] != current_digests.get(_key_without_paths(Job(**fields))):
                n_edited += 1
    return n_edited


def run_jobs(parent: Parent, jobs: Sequence[Job], executor: Executor, on_result: Callable[[Result], None]) -> None:
    """Run the jobs. One that fails, or whose worker dies, does not stop the others."""
    waiting = list(jobs)
    running: list[Job] = []
    finished = None
    while waiting or running:
        while waiting and len(running) < executor.slots:
            job = waiting.pop(_next_position(waiting, running, finished))
            running.append(job)
            executor.submit(job, run_job, parent, job)
        finished, result = executor.next_done()
        running.remove(finished)
        if isinstance(result, Lost):
            result = record_lost_job(parent, finished, result.reason)
        on_result(result)


def _next_position(waiting: list[Job], running: list[Job], finished: Job | None) -> int:
    """Keep a method with one worker where possible, so that the others need not compile its loops as well."""
    if not running:
        return 0
    methods = [job.method for job in waiting]
    if finished is not None and finished.method in methods:
        return methods.index(finished.method)
    running_methods = {job.method for job in running}
    for position, method in enumerate(methods):
        if method not in running_methods:
            return position
    return 0


def record_lost_job(parent: Parent, job: Job, reason: str) -> Result:
    """Log as failed a job whose worker died."""
    store = parent.store
    runs = store.search(f"tags.`{PARENT_TAG}` = '{parent.run_id}' and tags.`{_KEY_TAG}` = '{job.key}'")
    earlier = logged_results(parent).get(job.key)
    if earlier is not None and earlier.status != "failed":
        return earlier  # the worker died just after its work was done
    has_open_run = runs and runs[-1].info.status == "RUNNING"
    return record_without_fit(parent, Result(job, "failed", reason), runs[-1].info.run_id if has_open_run else None)


def record_without_fit(parent: Parent, result: Result, run_id: str | None = None) -> Result:
    """Log how a job ended, in its open run or else in a new one."""
    run_id = run_id or start_job(parent, result.job)
    return finish_job(parent.store, run_id, recorder_of_open_run(parent.store, run_id, result.job), result)


def recorder_of_open_run(store: Store, run_id: str, job: Job) -> RunRecorder:
    """The parameters that the run has already are kept, since MLflow lets none change."""
    logged = store.get(run_id).data.params
    return RunRecorder(store, run_id, job_name(job), {**job.parameters, **job_parameters(job), **logged})
