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
        answer_file = Path(folder) / "answer"  # not the standard output, to which a solver may write
        try:
            process = subprocess.run(
                [sys.executable, "-P", "-m", __name__, str(answer_file)],
                input=pickle.dumps((function, arguments)),
                capture_output=True,
                timeout=min(seconds, 1e6),  # the system refuses to wait much longer
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError from None
        if process.returncode:
            last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            cause = last_line or f"status {process.returncode}"
            raise SolverError(f"The solver's process failed ({cause}). Lower n_copies or choose another solver.")
        result = pickle.loads(answer_file.read_bytes())
    if isinstance(result, Exception):
        raise result
    return result


def _write_answer(path: Path) -> None:
    """In the other process: make the call that the standard input holds."""
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        result = function(*arguments)
    except (InputError, SolverError) as error:
        result = error
    path.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _write_answer(Path(sys.argv[1]))
