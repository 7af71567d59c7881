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
from mt_bench.selection.internals import get_study_attribute, set_study_attribute

# Format 2 had the whole identity as a user attribute. So had 1, with a trial's bulky ones, and each value was a loss.
STUDY_FORMAT = 3


def storage_url(given: str | None) -> str:
    """A database URL, from a URL or the path of a SQLite file. The default is optuna.db in the working folder."""
    given = given or "optuna.db"
    if "://" not in given:
        # A path may end in a query, as in optuna.db?timeout=30.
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
        """The identity that `study` stored under exactly this name, or an empty one."""
        with interrupts.held():
            if name not in optuna.get_all_study_names(self.backend):
                return {}
            study = optuna.load_study(study_name=name, storage=self.backend)
            return dict(get_study_attribute(study, "identity") or {})

    def study(self, name: str, objectives: Sequence[str], identity: Mapping[str, Any]) -> tuple[optuna.Study, str]:
        """The study of this name whose trials mean the same as ours would, and a note if it had to be a new one.

        `identity` is all that a trial's value depends on. Studies that differ in it are numbered "name #2" and so on.
        """
        identity = json.loads(json.dumps({"format": STUDY_FORMAT, **identity}, default=repr))
        with interrupts.held(), self.lock:
            taken_names = optuna.get_all_study_names(self.backend)
            note = ""
            for number in itertools.count(1):
                candidate = name if number == 1 else f"{name} #{number}"
                if candidate not in taken_names:
                    break
                study = optuna.load_study(study_name=candidate, storage=self.backend)
                stored = _stored_identity(study)
                if stored == identity:
                    _name_values(study, objectives)  # an earlier release may have named them otherwise
                    return study, ""
                if stored is None and not study.trials and len(study.directions) == len(objectives):
                    break  # its creator was stopped, or is a moment ahead
                changes = "; ".join(_differences(stored, identity)) if stored else "mt-bench did not make it"
                note = f"The trials of the study {candidate!r} cannot be compared with new ones ({changes})."
            study = self._create_study(candidate, objectives, identity)
        if note:
            note += f" They are kept, and the new trials go to {candidate!r}."
        return study, note

    def _create_study(self, name: str, objectives: Sequence[str], identity: Mapping[str, Any]) -> optuna.Study:
        directions = [optuna.study.StudyDirection.MINIMIZE] * len(objectives)
        study = optuna.create_study(storage=self.backend, study_name=name, directions=directions, load_if_exists=True)
        _name_values(study, objectives)
        set_study_attribute(study, "identity", identity)
        study.set_user_attr("identity", {"format": STUDY_FORMAT})
        return study


def _name_values(study: optuna.Study, objectives: Sequence[str]) -> None:
    """For the dashboard's axes."""
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names(list(objectives))


def _stored_identity(study: optuna.Study) -> dict[str, Any] | None:
    """An earlier format counts as this one, since `internals.get_attribute` reads both."""
    identity: dict[str, Any] | None = get_study_attribute(study, "identity")
    if identity and identity.get("format", 0) < STUDY_FORMAT:
        return identity | {"format": STUDY_FORMAT}
    return identity


def _differences(old: Any, new: Any, path: str = "") -> list[str]:
    """A phrase for each entry in which two nested dictionaries differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{path}: was {old}, now {new}"]
    phrases = []
    for name in old | new:
        phrases += _differences(old.get(name, "absent"), new.get(name, "absent"), f"{path} {name}".strip())
    return phrases


def open_storage(url: str, *, create: bool = True) -> Storage:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    logging.getLogger(RDBStorage.__module__).setLevel(logging.ERROR)  # it prints the SQL of a query that failed
    shown = databases.shown_url(url)
    path = databases.sqlite_path(url)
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
            backend = RDBStorage(url, engine_kwargs=options)
            return Storage(backend, FileLock(f"{path}.lock") if path else nullcontext())
    except InputError:
        raise
    except Exception as error:  # each database driver has its own errors
        if is_full_disk(error) or any(isinstance(cause, DBAPIError) for cause in causes(error)):
            explanation = databases.explain(error, "Check the address, and that the database is running.")
            raise UnavailableError(f"Cannot open the Optuna storage {shown} {explanation}") from error
        fix = "Give --storage a SQLite file, or a database URL whose driver is installed."
        raise InputError(f"Cannot open the Optuna storage {shown} {databases.explain(error, fix)}") from error


@contextmanager
def storage_faults(url: str) -> Iterator[None]:
    """Raise a fault of the storage, anywhere in this block, as a `ServiceError`."""
    try:
        yield
    except (optuna.exceptions.StorageInternalError, SQLAlchemyError) as error:
        explanation = databases.explain(error, "Check that the database is running.")
        raise ServiceError(f"The Optuna storage {databases.shown_url(url)} failed {explanation}") from error
