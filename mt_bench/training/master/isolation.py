"""Calling a function in a process of its own, which can be stopped where a solver would not stop itself."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mt_bench.errors import InputError, SolverError


def call_within(seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)`, or raise TimeoutError after `seconds`.

    It is a plain subprocess because a Dask worker, being a daemon, may not use `multiprocessing`.
    """
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder) / "answer"  # not the standard output, to which a solver may write
        try:
            ended = subprocess.run(
                [sys.executable, "-P", "-m", __name__, str(answer)],
                input=pickle.dumps((function, arguments)),
                capture_output=True,
                timeout=min(seconds, 1e6),  # the system refuses to wait much longer
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError from None
        if ended.returncode:
            cause = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {ended.returncode}"
            raise SolverError(f"The solver's process failed ({cause}). Lower n_copies or choose another solver.")
        result = pickle.loads(answer.read_bytes())
    if isinstance(result, Exception):
        raise result
    return result


def _answer(path: Path) -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        result = function(*arguments)
    except (InputError, SolverError) as error:
        result = error
    path.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
