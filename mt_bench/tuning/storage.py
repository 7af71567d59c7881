"""Opening the Optuna storage, and finding the study that fits a request."""

import itertools
import json
import logging
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock
from optuna.storages import RDBStorage
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from mt_bench._utils import databases, interrupts
from mt_bench._utils.files import require_writable_folder
from mt_bench.errors import InputError, ServiceError, UnavailableError, causes, is_full_disk

STUDY_FORMAT = 2  # 1 had the bulky attributes of a trial among its user attributes, and each value was a loss


def storage_url(given: str | None) -> str:
    """A database URL, from a URL or the path of a SQLite file. The default is optuna.db in the working folder."""
    given = given or "optuna.db"
    if "://" not in given:
        path, *query = re.split(r"(?=\?\w+=[^/]*$)", given, maxsplit=1)
        given = databases.sqlite_url(Path(path)) + "".join(query)
    databases.parse(given)
    return databases.with_path(given)


@dataclass(frozen=True)
class Storage:
    """`lock` keeps coordinators that share a SQLite file apart, since SQLite cannot lock a row."""

    backend: RDBStorage
    lock: AbstractContextManager[Any]

    def identity_of(self, name: str) -> dict[str, Any]:
        """That which `study` stored under this very name, or nothing."""
        with interrupts.held():
            known = name in optuna.get_all_study_names(self.backend)
            return (
                optuna.load_study(study_name=name, storage=self.backend).user_attrs.get("identity", {}) if known else {}
            )

    def study(self, name: str, objectives: Sequence[str], identity: Mapping[str, Any]) -> tuple[optuna.Study, str]:
        """The study of this name whose trials mean the same as ours would, and a note if it had to be a new one.

        `identity` is all that a trial's value depends on. Studies that differ in it are numbered "name #2" and so on.
        """
        identity = json.loads(json.dumps({"format": STUDY_FORMAT, **identity}, default=repr))
        with interrupts.held(), self.lock:
            taken, note = optuna.get_all_study_names(self.backend), ""
            for number in itertools.count(1):
                candidate = name if number == 1 else f"{name} #{number}"
                if candidate not in taken:
                    break
                study = optuna.load_study(study_name=candidate, storage=self.backend)
                stored = study.user_attrs.get("identity")
                if stored and stored.get("format", 0) < STUDY_FORMAT:
                    stored = stored | {"format": STUDY_FORMAT}  # `ledger.recall` reads both
                if stored == identity:
                    return study, ""
                if stored is None and not study.trials and len(study.directions) == len(objectives):
                    break  # its creator was stopped, or is a moment ahead
                changes = "; ".join(differences(stored, identity)) if stored else "mt-bench did not make it"
                note = f"The trials of the study {candidate!r} cannot be compared with new ones ({changes})."
            study = optuna.create_study(
                storage=self.backend,
                study_name=candidate,
                directions=["minimize"] * len(objectives),
                load_if_exists=True,
            )
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                study.set_metric_names(list(objectives))  # for the dashboard's axes
            study.set_user_attr("objectives", list(objectives))
            study.set_user_attr("identity", identity)
        return study, note and f"{note} They are kept, and the new trials go to {candidate!r}."


def differences(old: Any, new: Any, path: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        absent = "absent"
        names = dict.fromkeys([*old, *new])
        return [d for n in names for d in differences(old.get(n, absent), new.get(n, absent), f"{path} {n}".strip())]
    return [] if old == new else [f"{path}: was {old}, now {new}"]


def open_storage(url: str, *, create: bool = True) -> Storage:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    logging.getLogger(RDBStorage.__module__).setLevel(logging.ERROR)  # it prints the SQL of a query that failed
    shown, path = databases.shown_url(url), databases.sqlite_path(url)
    if path and not create and not path.exists():
        raise InputError(f"There is no Optuna storage at {path}. Give its new place with --storage.")
    try:
        if path:
            require_writable_folder(path.parent)
            databases.create_sqlite(path, lambda temporary: RDBStorage(temporary).engine.dispose())
        if databases.owner(url) == "MLflow":
            raise InputError(f"{shown} is an MLflow store. {databases.SHARED} Give --storage another.")
        options = {"connect_args": {"timeout": 60}} if path else {"pool_pre_ping": True}
        with interrupts.held():
            return Storage(RDBStorage(url, engine_kwargs=options), FileLock(f"{path}.lock") if path else nullcontext())
    except InputError:
        raise
    except Exception as error:  # each database driver has its own errors
        kind: type[InputError]
        if is_full_disk(error) or any(isinstance(link, DBAPIError) for link in causes(error)):
            kind, fix = UnavailableError, "Check the address, and that the database is running."
        else:
            kind, fix = InputError, "Give --storage a SQLite file, or a database URL whose driver is installed."
        raise kind(f"Cannot open the Optuna storage {shown} {databases.explain(error, fix)}") from error


@contextmanager
def storage_faults(url: str) -> Iterator[None]:
    """Raise a fault of the storage, anywhere in this block, as a `ServiceError`."""
    try:
        yield
    except (optuna.exceptions.StorageInternalError, SQLAlchemyError) as error:
        explanation = databases.explain(error, "Check that the database is running.")
        raise ServiceError(f"The Optuna storage {databases.shown_url(url)} failed {explanation}") from error
