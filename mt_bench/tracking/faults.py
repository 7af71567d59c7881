"""Calling MLflow so that Ctrl-C cuts no call short, no call hangs, and a store that fails gives one clear error."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from mt_bench._utils import interrupts
from mt_bench._utils.databases import explain, shown_url
from mt_bench.errors import ServiceError, UnavailableError, causes, is_full_disk
from mt_bench.tracking import internals

_REFUSALS = ("RESOURCE_DOES_NOT_EXIST", "RESOURCE_ALREADY_EXISTS", "INVALID_PARAMETER_VALUE")
# MLflow's own defaults wait four minutes for a dead server and twenty for one that hangs.
_HTTP_LIMITS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}


class GuardedClient:
    """An `MlflowClient` whose every call runs within `guarded`."""

    def __init__(self, uri: str) -> None:
        for name, value in _HTTP_LIMITS.items():
            os.environ.setdefault(name, value)
        internals.silence_database_errors()
        self._uri = uri
        with interrupts.held():
            self._client = MlflowClient(uri)

    def __getattr__(self, name: str) -> Any:
        return guarded(self._uri)(getattr(self._client, name))


client_of = functools.cache(GuardedClient)


@contextmanager
def guarded(uri: str) -> Iterator[None]:
    """Hold Ctrl-C back, and raise a fault of the store as a `ServiceError`. Its refusal of a request passes."""
    try:
        with interrupts.held():
            yield
    except (MlflowException, SQLAlchemyError, OSError) as error:
        if "'active' state" in str(error):
            raise ServiceError(
                f"The run or its experiment was deleted from {shown_url(uri)} while in use. Restore it in MLflow."
            ) from error
        if getattr(error, "error_code", None) in _REFUSALS:
            raise
        raise store_fault(uri, error) from error


def is_outage(error: BaseException) -> bool:
    """Whether a database, the network or the disk is behind this error."""
    if is_full_disk(error):
        return True
    return any(isinstance(cause, SQLAlchemyError | requests.RequestException) for cause in causes(error))


def store_fault(uri: str, error: BaseException) -> ServiceError:
    fix = "Check its file and its folder." if uri.startswith("sqlite") else "Check that its server is running."
    return ServiceError(f"The MLflow store {shown_url(uri)} failed {explain(error, fix)}")


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def require_server(uri: str) -> None:
    """Fail without retrying if this is a server, and it does not answer."""
    if not is_server(uri):
        return
    try:
        requests.get(f"{uri.rstrip('/')}/health", timeout=10)
    except requests.exceptions.SSLError:
        pass  # it answers, and MLflow's own TLS settings decide whether to trust it
    except requests.RequestException:
        raise UnavailableError(
            f"No MLflow server answers at {shown_url(uri)}. Start it, or correct MLFLOW_TRACKING_URI."
        ) from None
