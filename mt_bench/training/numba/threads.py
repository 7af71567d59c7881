"""The kernels' matrices are too small to gain from BLAS's threads."""

import functools
from typing import Any

import scipy.linalg  # noqa: F401 (Numba multiplies with SciPy's BLAS, which must be loaded before it can be limited)
from threadpoolctl import ThreadpoolController

_thread_pools = functools.cache(ThreadpoolController)  # finding them takes milliseconds


def one_blas_thread() -> Any:
    """A context manager. The limit is the whole process's, so set it around threads, and not in them."""
    return _thread_pools().limit(limits=1, user_api="blas")
