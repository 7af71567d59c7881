"""Writes that really fail. A limit on the size of files stands in for a full disk, as it needs no privileges."""

import subprocess
from pathlib import Path

import psutil
import pytest

from mt_bench.cli import main

from .harness import BIN, FIT, RUN, TUNE, assert_resume_completes, n_ended, resume_command, trial_states

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux")]


def message_when_disk_fills(command, after):
    """Output goes through pipes, which the limit spares."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([BIN / "mt-bench", *command], **pipes) as process:
        assert any(line.startswith(after) for line in process.stdout)
        for member in (process, *process.children(recursive=True)):
            member.rlimit(psutil.RLIMIT_FSIZE, (100, 100))
        errors = process.communicate(timeout=240)[1]
    assert (process.returncode, len(errors.splitlines())) == (3, 1), errors
    assert "Free some space" in errors
    return errors


@pytest.mark.parametrize("jobs", [pytest.param(1, marks=pytest.mark.thorough), 2])
def test_a_run_stops_and_is_finished_later(jobs, empty_store, uninterrupted):
    message = message_when_disk_fills([*RUN, f"--jobs={jobs}"], after="[2/")
    assert_resume_completes(uninterrupted, resume_command(message))


def test_tuning_stops_and_is_finished_later(empty_store):
    assert main(resume_command(message_when_disk_fills([*TUNE, "--trials=5"], after="[1/"))) == 0
    assert n_ended(trial_states()) == 5


def test_fit_keeps_the_model_file_that_was_there(empty_store, table):
    earlier = '{"mt_bench_model": 2}\nthe earlier model'
    Path("model.mtb").write_text(earlier)
    command = [*FIT, "--method=mt", "--model=model.mtb", "--set", "mt.n_iter=10", "mt.max_epochs=2"]
    assert "The trained model could not be saved" in message_when_disk_fills(command, after="Training")
    assert [path.read_text() for path in Path().glob("*.mtb")] == [earlier]


def test_output_sent_to_a_full_disk():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([BIN / "mt-bench", "list"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (3, 1), done.stderr
    assert "The disk is full" in done.stderr
