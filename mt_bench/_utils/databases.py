"""Database URLs and their faults, for both MLflow's store and Optuna's storage. SQLAlchemy does the parsing."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal
from urllib.parse import quote_plus
from urllib.request import url2pathname

from filelock import FileLock
from sqlalchemy import URL, NullPool, create_engine, inspect, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from mt_bench._utils import interrupts
from mt_bench._utils.files import atomic_path, require_writable_folder
from mt_bench.errors import InputError, causes, is_full_disk

HIDDEN = "***"
SHARED = "MLflow and Optuna cannot share a database, as each keeps its schema's version in the same table."
_SECRET_KEY = re.compile(r"pass|pwd|secret|token|odbc_connect", re.IGNORECASE)

Owner = Literal["MLflow", "Optuna"]


def parse(url: str) -> URL:
    """The message for a bad URL does not repeat it, as there is no telling which part is the password."""
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or _has_unescaped_at_sign(url, parsed):
        raise InputError(
            f"Cannot read the URL {url.partition(':')[0]}://{HIDDEN}. "
            "Write it as scheme://user:password@host:port/name, with %40 for any other @."
        )
    return parsed


def _has_unescaped_at_sign(url: str, parsed: URL) -> bool:
    """An @ in a password makes the rest of that password a part of the host, or of what follows the host."""
    if parsed.password is None:
        return False
    return url.count("@") > 1 + (parsed.username or "").count("@")


def shown_url(url: str) -> str:
    """The URL without its secrets. What is no URL, such as a path, stays as it is."""
    if "://" not in url:
        return url
    try:
        parsed = parse(url)
    except InputError:
        return f"{url.partition(':')[0]}://{HIDDEN}"
    hidden = {key: HIDDEN for key in parsed.query if _SECRET_KEY.search(key)}
    if _SECRET_KEY.search((parsed.password or "").partition("?")[2]):  # host:5432/name?password=a@b
        return f"{parsed.drivername}://{HIDDEN}"
    return parsed.update_query_dict(hidden).render_as_string().replace(quote_plus(HIDDEN), HIDDEN)


def without_secrets(text: str) -> str:
    """Another library's message, with each URL in it that holds a secret shown as by `shown_url`."""

    def hide(match: re.Match[str]) -> str:
        shown = shown_url(match[0])
        return shown if HIDDEN in shown else match[0]

    return re.sub(r"[\w+]+://\S+", hide, text)


def is_database(url: str) -> bool:
    return re.match(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?://", url) is not None


def sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def sqlite_path(url: str) -> Path | None:
    """The absolute path of the file, or None for any other kind of URL."""
    if not url.startswith("sqlite") or not is_database(url):
        return None
    parsed = parse(url)
    if not parsed.database:
        raise InputError(f"{shown_url(url)} names no file. Write it as sqlite:///FILE.")
    if _is_file_uri(parsed):
        return Path(url2pathname(parsed.database.removeprefix("file:"))).resolve()
    return Path(parsed.database).resolve()


def with_path(url: str, change: Callable[[Path], Path] = lambda path: path) -> str:
    """A SQLite URL with its path made absolute and passed through `change`. Other URLs stay as they are."""
    path = sqlite_path(url)
    if path is None:
        return url
    parsed = parse(url)
    path = change(path)
    database = path.as_uri() if _is_file_uri(parsed) else str(path)
    return parsed.set(database=database).render_as_string(hide_password=False)


def _is_file_uri(url: URL) -> bool:
    return "uri" in url.query and str(url.database).startswith("file:")


def same_database(one: str, other: str) -> bool:
    """Whether the URLs name one database. `owner` finds the rest, such as one host under two names."""

    def address(url: str) -> object:
        parsed = parse(url)
        return sqlite_path(url) or (parsed.username, parsed.host, parsed.port, parsed.database, dict(parsed.query))

    return is_database(one) and is_database(other) and address(one) == address(other)


def owner(url: str) -> Owner | None:
    """Whose tables the database holds. This changes nothing, and fails at once where MLflow would retry for minutes."""
    takes_timeout = url.startswith("postgresql") and "pg8000" not in url
    connect_args = {"connect_timeout": 15} if takes_timeout else {}
    with interrupts.held():
        tables = inspect(create_engine(url, poolclass=NullPool, connect_args=connect_args)).get_table_names()
    # Where both have tried, the second left some tables behind. MLflow makes this one only after its version check.
    if "registered_models" in tables:
        return "MLflow"
    if "studies" in tables and "trials" in tables:
        return "Optuna"
    return None


def create_sqlite(path: Path, create_schema: Callable[[str], object]) -> None:
    """Creating a schema is neither atomic nor safe in a race, so it is done under a lock and another name."""
    require_writable_folder(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    with interrupts.held(), FileLock(f"{path}.lock"):
        if not path.exists():
            # A killed run may have left the log of a store since removed, and SQLite would apply it to this one.
            Path(f"{path}-wal").unlink(missing_ok=True)
            with atomic_path(path) as temporary:
                create_schema(sqlite_url(temporary))


def explain(error: BaseException, default_fix: str) -> str:
    """A store's error as its cause in brackets, and then the fix that the cause suggests or else `default_fix`."""
    cause = _cause_in_words(error)
    if is_full_disk(error) or re.search(r"disk is full|No space left|disk I/O error", cause):
        fix = "Its disk is full or failing. Free some space."
    elif re.search(r"malformed|not a database|no such table", cause):
        fix = "The file is damaged, or is not such a store. Restore a copy, or move it aside to start a new one."
    elif "database is locked" in cause:
        fix = "Another program keeps it locked. Close that program."
    else:
        fix = default_fix
    return f"({cause}). {fix}"


def _cause_in_words(error: BaseException) -> str:
    """The first line of the driver's error, or else of the system's. Libraries wrap these in longer messages."""
    chain = list(causes(error))
    from_driver = next((cause.orig for cause in chain if isinstance(cause, DBAPIError)), None)
    from_system = next((cause for cause in reversed(chain) if isinstance(cause, OSError)), None)
    root_cause = from_driver or from_system or error
    first_line = str(root_cause).strip().partition("\n")[0]
    return without_secrets(" ".join(first_line.split()))[:300] or type(root_cause).__name__
