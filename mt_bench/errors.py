"""The errors that mt-bench raises on purpose. Each message names the cause and the fix."""

import difflib
import errno
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

__all__ = ["DataUnavailableError", "InfeasibleError", "InputError", "ServiceError", "SolverError", "UnsupportedError"]


class InputError(ValueError):
    """The data, a constraint or an option is wrong. The command line exits with status 2."""


class UnsupportedError(InputError):
    """The method cannot honour a constraint or a kind of target. A benchmark skips such a job."""


class InfeasibleError(InputError):
    """The constraints cannot hold together."""


class DataUnavailableError(InputError):
    """A dataset's file is neither at hand nor downloadable."""


class SolverError(RuntimeError):
    """The master step's solver gave no usable answer."""


class ServiceError(RuntimeError):
    """The machine or a service failed, such as a disk, a store or a cluster. The command line exits with status 3."""


class UnavailableError(ServiceError, InputError):
    """A store or a scheduler does not open. It may be down or damaged, or its address may be wrong."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then the one that led to it, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def is_full_disk(error: BaseException | None) -> bool:
    """A quota or a limit on a file's size counts too."""
    full = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return any(isinstance(link, OSError) and link.errno in full for link in causes(error))


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Build the error for a name that is not among `known`, suggesting the nearest one."""
    names = [str(option) for option in known]
    by_folded = {option.casefold(): option for option in names}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed}.")


def require_choice(name: str, value: object, options: Iterable[object]) -> None:
    options = list(options)
    if value not in options:
        raise unknown(name, value, options)


def require_number(
    name: str, value: Any, low: float, high: float = float("inf"), *, whole: bool = False, above: bool = False
) -> None:
    """Require a finite `low <= value <= high`, or `low < value` when `above` is set."""
    is_number = isinstance(value, numbers.Integral if whole else numbers.Real) and not isinstance(value, bool)
    if is_number and low <= value <= high and abs(value) != float("inf") and not (above and value == low):
        return
    limits = f"{'above' if above else 'of at least'} {low:g}" + (f" and at most {high:g}" if high < 1e300 else "")
    raise InputError(f"{name} must be a {'whole ' if whole else ''}number {limits}, not {value!r}.")
