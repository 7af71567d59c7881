"""The blend's first fit after installing, which has to compile its kernels."""

import os
import subprocess
import sys

import numba
import pytest

from mt_bench._utils import console
from mt_bench.methods.blend import compiling

FIT = """
import numpy as np
from numba.core import event
from mt_bench import BlendRegressor

with event.install_recorder("numba:compile") as recorder:
    BlendRegressor(n_threads=2, verbose=True).fit(np.arange(40.0)[:, None], np.arange(40.0))
print("here:", *{found.data["dispatcher"].py_func.__name__ for _, found in recorder.buffer})
"""


class Helper:
    def __init__(self, events):
        events.append("started")
        self.wait = lambda: events.append("waited")
        self.kill = lambda: events.append("killed")


@pytest.fixture
def events(monkeypatch):
    """With trees whose one kernel is new, and a stand-in for the other process."""
    events = []
    new_kernel = numba.njit(lambda: 1)
    monkeypatch.setattr(compiling, "load_trees", new_kernel)
    monkeypatch.setattr(compiling, "load_networks", lambda: events.append("networks"))
    monkeypatch.setattr(compiling, "_start_helper", lambda: Helper(events))
    return events


def test_only_a_fit_that_compiles_says_so_and_waits_for_a_helper(events, capsys):
    compiling.load_kernels(console, n_threads=2)
    assert events[:3] == ["started", "waited", "networks"]
    assert capsys.readouterr().out.count("Compiling") == 1

    events.clear()
    compiling.load_kernels(console, n_threads=2)
    assert events == ["networks"]
    assert not capsys.readouterr().out


def test_one_thread_gets_no_helper(events):
    compiling.load_kernels(console, n_threads=1)
    assert events == ["networks"]


def test_an_interrupt_ends_the_helper(events, monkeypatch):
    compile_trees = compiling.load_trees

    def interrupted():
        compile_trees()
        raise KeyboardInterrupt

    monkeypatch.setattr(compiling, "load_trees", interrupted)
    with pytest.raises(KeyboardInterrupt):
        compiling.load_kernels(console, n_threads=2)
    assert events == ["started", "killed", "waited"]


@pytest.mark.thorough
def test_the_networks_come_from_the_helper(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    said = subprocess.run([sys.executable, "-c", FIT], env=environment, check=True, capture_output=True, text=True)
    compiled_here = said.stdout.split("here:")[1].split()
    assert "boost" in compiled_here
    assert "train" not in compiled_here
