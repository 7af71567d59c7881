"""Running jobs as child runs, and reading their results back."""

import dataclasses
import json
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from mt_bench._utils import interrupts
from mt_bench.bench.evaluation import evaluate
from mt_bench.bench.executor import DaskExecutor, Executor, Lost
from mt_bench.bench.job import Job, Result
from mt_bench.errors import InputError, ServiceError, SolverError, is_full_disk
from mt_bench.estimators.registry import find_method
from mt_bench.tracking.code import CODE_TAG, code_digest, reuse_note
from mt_bench.tracking.describing import DESCRIPTION_TAG, description, job_name
from mt_bench.tracking.faults import is_server, require_server
from mt_bench.tracking.parent import Parent, code_version
from mt_bench.tracking.recorder import RunRecorder
from mt_bench.tracking.store import LONGEST_TAG, PARENT_TAG, Store

_KEY_TAG, _JOB_TAG, _RESULT_TAG = "mt_bench.job_key", "mt_bench.job", "mt_bench.result"
_PLUGIN_TAG = "mt_bench.plugin_digest"
_IN_ARTIFACT = "in the artifact of this name"


def run_job(parent: Parent, job: Job) -> Result:
    """Evaluate `job` in a new child run. This is what a worker calls."""
    started, store = time.perf_counter(), parent.store
    run_id = _start(parent, job)
    recorder = _recorder(store, run_id, job)
    recorder.seconds = time.perf_counter() - started
    return _finish(store, run_id, recorder, guarded_evaluate(job, recorder))


def guarded_evaluate(job: Job, recorder: RunRecorder) -> Result:
    """`evaluate`, with the job's own errors turned into a failed result. A fault around it stops the run."""
    try:
        return evaluate(job, recorder)
    except Exception as error:
        if isinstance(error, ServiceError) or is_full_disk(error) or interrupts.requested():
            raise
        recorder.note("traceback", traceback.format_exc()[-5000:])
        expected = isinstance(error, InputError | SolverError | FloatingPointError)
        return Result(job, "failed", (str(error) if expected else f"{type(error).__name__}: {error}")[:1000])


def _start(parent: Parent, job: Job) -> str:
    store = parent.store
    tags = {_KEY_TAG: job.key}
    digest = job.plugin_digest()
    if digest:
        tags[_PLUGIN_TAG] = digest
    described = json.dumps(job.to_dict())
    if len(described) <= LONGEST_TAG:
        return store.start(job_name(job), parent.run_id, tags | {_JOB_TAG: described})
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


def _from_tag(store: Store, run: Any, tag: str) -> dict[str, Any] | None:
    """What `_as_tag` stored. It is None if that is absent, or if an earlier release let MLflow cut it short."""
    text = run.data.tags.get(tag)
    if text is None:
        return None
    try:
        content = store.load_json(run.info.run_id, f"{tag}.json") if text == _IN_ARTIFACT else json.loads(text)
    except json.JSONDecodeError:
        return None
    return None if content is None else dict(content)


def _recorder(store: Store, run_id: str, job: Job) -> RunRecorder:
    identity = {"task": job.task, "method": job.label, "fold": job.fold, "seed": job.seed, "dataset_digest": job.digest}
    return RunRecorder(store, run_id, job_name(job), {**job.parameters, **identity, "code_version": code_version()})


def _finish(store: Store, run_id: str, recorder: RunRecorder, result: Result) -> Result:
    # The result is one tag, written in one transaction: a job has either finished or it has not.
    outcome = {"status": result.status, "reason": result.reason, "metrics": dict(result.metrics)}
    lead = result.reason if result.status == "ok" else f"{result.status.capitalize()}: {result.reason}"
    tags = {DESCRIPTION_TAG: description(lead, recorder.constraints, result.metrics), "mt_bench.status": result.status}
    if result.reason:
        tags["mt_bench.reason"] = result.reason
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
    done = {_placeless_key(result.job) for result in logged_results(parent).values() if result.status != "failed"}
    return [job for job in jobs if _placeless_key(job) in done]


def _placeless_key(job: Job) -> str:
    return dataclasses.replace(job, source="", method=job.method.rpartition(":")[2]).key


def job_digests(store: Store, parent_ids: Sequence[str]) -> list[str | None]:
    """The digest of the code that made each finished job of these runs."""
    stores = {run_id: Store(store.uri, store.get(run_id).info.experiment_id) for run_id in parent_ids}
    tags = [run.data.tags for run_id, own in stores.items() for run in own.children(run_id)]
    return [each.get(CODE_TAG) for each in tags if _RESULT_TAG in each and each["mt_bench.status"] != "failed"]


def reuse_notes(parent: Parent, jobs: Sequence[Job]) -> list[str]:
    """What a resumed run should say about finished jobs that other code made."""
    afresh = "To start afresh, run the first command again without --resume."
    notes = [reuse_note(job_digests(parent.store, [parent.run_id]), "finished jobs", afresh)]
    now = {_placeless_key(job): job.plugin_digest() for job in jobs}
    n_edited = 0
    for run in parent.store.children(parent.run_id):
        tags = run.data.tags
        if _PLUGIN_TAG in tags and tags.get("mt_bench.status") == "ok":
            job = _from_tag(parent.store, run, _JOB_TAG)
            if job and tags[_PLUGIN_TAG] != now.get(_placeless_key(Job(**job))):
                n_edited += 1
    if n_edited:
        notes.append(f"Note: {n_edited} finished job(s) come from another version of a plug-in. {afresh}")
    return list(filter(None, notes))


def run_jobs(parent: Parent, jobs: Sequence[Job], executor: Executor, on_result: Callable[[Result], None]) -> None:
    """Run the jobs. One that fails, or whose worker dies, does not stop the others."""
    waiting, running, job = list(jobs), list[Job](), None
    while waiting or running:
        while waiting and len(running) < executor.slots:
            running.append(waiting.pop(_next_position(waiting, running, job)))
            executor.submit(running[-1], run_job, parent, running[-1])
        job, result = executor.next_done()
        running.remove(job)
        on_result(_record_loss(parent, job, result.reason) if isinstance(result, Lost) else result)


def _next_position(waiting: list[Job], running: list[Job], finished: Job | None) -> int:
    """Keep a method with one worker where possible, so that the others need not compile its loops as well."""
    elsewhere = {job.method for job in running}
    own = (at for at, job in enumerate(waiting) if finished and job.method == finished.method)
    free = (at for at, job in enumerate(waiting) if job.method not in elsewhere)
    return next(own, next(free, 0)) if running else 0


def _record_loss(parent: Parent, job: Job, reason: str) -> Result:
    store = parent.store
    runs = store.search(f"tags.`{PARENT_TAG}` = '{parent.run_id}' and tags.`{_KEY_TAG}` = '{job.key}'")
    earlier = logged_results(parent).get(job.key)
    if earlier is not None and earlier.status != "failed":
        return earlier  # the worker died just after its work was done
    run_id = runs[-1].info.run_id if runs and runs[-1].info.status == "RUNNING" else _start(parent, job)
    return _finish(store, run_id, _recorder(store, run_id, job), Result(job, "failed", reason))


def require_reachable(store: Store, executor: Executor, jobs: Sequence[Job]) -> None:
    """Give a cluster's workers the plug-ins' files. Refuse, before any work, what they still cannot reach."""
    if not isinstance(executor, DaskExecutor):
        return
    if not is_server(store.uri):
        raise InputError(
            f"A cluster's workers cannot log to {store.shown_uri}. Start `mlflow server` on an address that they "
            "reach, and set MLFLOW_TRACKING_URI to it."
        )
    executor.plugin_files = {path: source for job in jobs for path, source in job.plugin_files().items()}
    sources, methods = {job.source: job.digest for job in jobs if job.digest}, {job.method for job in jobs}
    for worker, answer in executor.on_every_worker(_probe, store, sources, methods, code_digest()).items():
        if isinstance(answer, Lost):
            raise InputError(
                f"The worker {worker} is not ready. {answer.reason.partition('Error: ')[2] or answer.reason}"
            )


def _probe(store: Store, sources: dict[str, str], methods: set[str], code: str) -> Any:
    from mt_bench.datasets import catalogue

    if code_digest() != code:
        raise InputError("It runs another version of mt-bench. Install the same one everywhere, and restart it.")
    require_server(store.uri)
    store.client.get_experiment(store.experiment_id)
    for method in methods:
        find_method(method)
    catalogue.load.cache_clear()
    for source, digest in sources.items():
        if catalogue.load(source)[1].digest() != digest:
            raise InputError(f"Its copy of the data of {source} differs. Give every worker the same files.")
