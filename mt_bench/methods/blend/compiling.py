"""The blend's first fit after installing, when its kernels have to be compiled: saying so, and using two cores."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from numba.core import event

from mt_bench._utils.listener import Listener
from mt_bench.methods.symmetric_trees.estimator import load_kernels as load_trees
from mt_bench.training.numba.lookup_trainer import load_kernels as load_networks


def load_kernels(listener: Listener, n_threads: int) -> None:
    """Read them from disk, or else compile those of the trees here and those of the networks in another process."""
    with (
        _Compilation(listener, may_start_helper=n_threads > 1) as compilation,
        event.install_listener("numba:compile", compilation),
    ):
        load_trees()
        compilation.end_trees()
        load_networks()


class _Compilation(event.Listener):
    """Numba tells it of each kernel that it compiles, and not of one that it reads from disk."""

    def __init__(self, listener: Listener, *, may_start_helper: bool) -> None:
        self._listener = listener
        self._may_start_helper = may_start_helper
        self._helper: subprocess.Popen[bytes] | None = None
        self._has_begun = False

    def on_start(self, _: Any) -> None:
        if self._has_begun:
            return
        self._has_begun = True
        self._listener.say("Compiling the training code for this machine. Only the first fit has to.")
        if self._may_start_helper:
            with suppress(OSError):  # then this process compiles it all
                self._helper = _start_helper()

    def on_end(self, _: Any) -> None:
        pass

    def end_trees(self) -> None:
        self._may_start_helper = False
        if self._has_begun:
            self._listener.say("Compiled the trees. The networks follow.")
        if self._helper:
            self._helper.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._helper:  # it is still running only after an interrupt or an error
            self._helper.kill()
            self._helper.wait()


def _start_helper() -> "subprocess.Popen[bytes]":
    """It leaves its kernels on disk. If it fails, they are compiled here instead, with any error in plain sight."""
    code = f"from {load_networks.__module__} import load_kernels; load_kernels()"
    paths = [str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH", "")]  # this copy of the package comes first
    return subprocess.Popen(
        [sys.executable, "-P", "-c", code],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
