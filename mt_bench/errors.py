"""The errors that mt-bench raises on purpose. Each message names the cause and the fix."""

import difflib
import errno
import math
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

__all__ = ["DataUnavailableError", "InfeasibleError", "InputError", "ServiceError", "SolverError", "UnsupportedError"]

_MOST_LISTED = 40  # of the choices in a message


class InputError(ValueError):
    """The data, a constraint or an option is wrong.

    It is a ValueError, whose message names the cause and the fix. The command line exits with status 2.

    Examples
    --------
    >>> from mt_bench.constraints import Bounded
    >>> Bounded()
    Traceback (most recent call last):
    mt_bench.errors.InputError: Bounded needs a low, a high or both. Give one.
    """


class UnsupportedError(InputError):
    """The method cannot honour a constraint or a kind of target.

    It is an InputError. A benchmark skips such a job, with the reason.

    Examples
    --------
    >>> from mt_bench import TreesRegressor
    >>> from mt_bench.constraints import Concave
    >>> from mt_bench.errors import UnsupportedError
    >>> try:
    ...     TreesRegressor(constraints=[Concave(0)]).fit([[1.0], [2.0], [3.0]], [1.0, 3.0, 4.0])
    ... except UnsupportedError as error:
    ...     print("Concave" in str(error))
    True
    """


class InfeasibleError(InputError):
    """The constraints cannot hold together. It is an InputError.

    Examples
    --------
    >>> from mt_bench import TreesRegressor
    >>> from mt_bench.constraints import Bounded
    >>> model = TreesRegressor(constraints=[Bounded(high=1), Bounded(low=2)])
    >>> model.fit([[1.0], [2.0], [3.0]], [1.0, 3.0, 4.0])
    Traceback (most recent call last):
    mt_bench.errors.InfeasibleError: The Bounded constraints leave no range between them. Keep one.
    """


class DataUnavailableError(InputError):
    """A dataset's file is neither at hand nor downloadable.

    It is an InputError. Its message says where to get the file. Save it in the folder that `MT_BENCH_DATA` names.

    Examples
    --------
    >>> from mt_bench.errors import DataUnavailableError, InputError
    >>> issubclass(DataUnavailableError, InputError), issubclass(DataUnavailableError, RuntimeError)
    (True, False)
    """


class SolverError(RuntimeError):
    """The master step's solver gave no usable answer.

    It is a RuntimeError, so a handler for bad input does not catch it.

    Examples
    --------
    >>> from mt_bench.errors import InputError, SolverError
    >>> issubclass(SolverError, InputError), issubclass(SolverError, RuntimeError)
    (False, True)
    """


class ServiceError(RuntimeError):
    """The machine or a service failed, such as a disk, a store or a cluster.

    It is a RuntimeError. The command line exits with status 3.

    Examples
    --------
    >>> from mt_bench.errors import InputError, ServiceError
    >>> issubclass(ServiceError, InputError), issubclass(ServiceError, RuntimeError)
    (False, True)
    """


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
    """Whether a full disk caused the error. A quota or a limit on a file's size counts too."""
    full = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return any(isinstance(link, OSError) and link.errno in full for link in causes(error))


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Build the error for a name that is not among `known`, suggesting the nearest one."""
    names = [str(option) for option in known]
    by_folded = {option.casefold(): option for option in names}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(names[:_MOST_LISTED])
    if len(names) > _MOST_LISTED:
        listed += ", ..."
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed}.")


def require_choice(name: str, value: object, options: Iterable[object]) -> None:
    options = list(options)
    if value not in options:
        raise unknown(name, value, options)


def require_number(
    name: str, value: Any, low: float, high: float = math.inf, *, whole: bool = False, above: bool = False
) -> None:
    """Require a finite `low <= value <= high`, or `low < value` when `above` is set."""
    is_number = isinstance(value, numbers.Integral if whole else numbers.Real) and not isinstance(value, bool)
    if is_number and abs(value) != math.inf:
        clears_low = value > low if above else value >= low
        if clears_low and value <= high:
            return
    kind = "whole number" if whole else "number"
    limits = f"above {low:g}" if above else f"of at least {low:g}"
    if high < 1e300:
        limits += f" and at most {high:g}"
    raise InputError(f"{name} must be a {kind} {limits}, not {value!r}.")
