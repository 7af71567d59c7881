"""Checking that a cluster's workers have all that their jobs need."""

from collections.abc import Sequence

from mt_bench.bench.executor import DaskExecutor, Executor, Lost
from mt_bench.bench.job import Job
from mt_bench.errors import InputError
from mt_bench.estimators.registry import find_method
from mt_bench.tracking.code import code_digest
from mt_bench.tracking.faults import is_server, require_server
from mt_bench.tracking.store import Store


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
    data_digests = {job.source: job.digest for job in jobs if job.digest}
    methods = {job.method for job in jobs}
    answers = executor.on_every_worker(_check_worker, store, data_digests, methods, code_digest())
    for worker, answer in answers.items():
        if isinstance(answer, Lost):
            without_error_type = answer.reason.partition("Error: ")[2] or answer.reason
            raise InputError(f"The worker {worker} is not ready. {without_error_type}")


def _check_worker(store: Store, data_digests: dict[str, str], methods: set[str], expected_code: str) -> None:
    """This runs on a worker."""
    from mt_bench.datasets import catalogue

    if code_digest() != expected_code:
        raise InputError("It runs another version of mt-bench. Install the same one everywhere, and restart it.")
    require_server(store.uri)
    store.client.get_experiment(store.experiment_id)
    for method in methods:
        find_method(method)
    catalogue.load.cache_clear()
    for source, digest in data_digests.items():
        _, split = catalogue.load(source)
        if split.digest() != digest:
            raise InputError(f"Its copy of the data of {source} differs. Give every worker the same files.")
