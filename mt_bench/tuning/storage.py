"""Opening the Optuna storage, and finding the study that fits a request."""

import itertools
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock
from optuna.storages import RDBStorage

from mt_bench.errors import InputError
from mt_bench.files import atomic_path, require_writable_folder

STUDY_FORMAT = 1
HIDDEN = "***"
_SQLITE = "sqlite:///"


def storage_url(given: str | None) -> str:
    """A database URL, from a URL or the path of a SQLite file. The default is optuna.db in the working folder."""
    given = given or "optuna.db"
    if "://" in given and not given.startswith(_SQLITE):
        return given
    path, mark, query = given.removeprefix(_SQLITE).partition("?")
    return f"{_SQLITE}{Path(path).resolve()}{mark}{query}"


def shown_url(url: str) -> str:
    return re.sub(r"(?i)(password=)[^&]*", rf"\1{HIDDEN}", re.sub(r"(://[^:/@]*:).*@", rf"\1{HIDDEN}@", url))


@dataclass(frozen=True)
class Storage:
    """`lock` keeps coordinators that share a SQLite file apart, since SQLite cannot lock a row."""

    backend: RDBStorage
    lock: AbstractContextManager[Any]

    def study(self, name: str, objectives: Sequence[str], identity: Mapping[str, Any]) -> tuple[optuna.Study, str]:
        """The study of this name whose trials mean the same as ours would, and a note if it had to be a new one.

        `identity` is all that a trial's value depends on. Studies that differ in it are numbered "name #2" and so on.
        """
        identity = json.loads(json.dumps({"format": STUDY_FORMAT, **identity}, default=repr))
        with self.lock:
            taken, note = optuna.get_all_study_names(self.backend), ""
            for number in itertools.count(1):
                candidate = name if number == 1 else f"{name} #{number}"
                if candidate not in taken:
                    break
                study = optuna.load_study(study_name=candidate, storage=self.backend)
                stored = study.user_attrs.get("identity")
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
    lock: AbstractContextManager[Any] = nullcontext()
    if url.startswith(_SQLITE):
        path = Path(url.removeprefix(_SQLITE).partition("?")[0])
        if not create and not path.exists():
            raise InputError(f"There is no Optuna storage at {path}. Give its new place with --storage.")
        require_writable_folder(path.parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{path}.lock")
        with lock:
            if not path.exists():
                # A half-made schema would never open again, so it is made under another name.
                with atomic_path(path) as temporary:
                    RDBStorage(f"{_SQLITE}{temporary}").engine.dispose()
    try:
        options = {"connect_args": {"timeout": 60}} if url.startswith(_SQLITE) else {"pool_pre_ping": True}
        return Storage(RDBStorage(url, engine_kwargs=options), lock)
    except Exception as error:  # each database driver has its own errors
        cause = shown_url(str(error.__cause__ or error).strip().splitlines()[0])
        raise InputError(
            f"Cannot open the Optuna storage {shown_url(url)} ({cause}). "
            "Give --storage a SQLite file, or a database URL whose driver is installed."
        ) from None
