"""Real processes, really killed."""

import os
import random
import signal
import time
from pathlib import Path

import psutil
import pytest

from mt_bench.cli import main

from .harness import (
    N_JOBS,
    OPTIONS,
    RUN,
    TUNE,
    assert_all_end,
    assert_resume_completes,
    finished_jobs,
    last_words,
    logged_runs,
    n_ended,
    resume_command,
    scores,
    started,
    trial_states,
    wait_for,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "seed", [seed if seed in (0, 3) else pytest.param(seed, marks=pytest.mark.thorough) for seed in range(20)]
)
def test_ctrl_c_at_a_random_moment(seed, uninterrupted, empty_store):
    """The database is busiest just after a line is printed, so most delays are short."""
    rng = random.Random(seed)
    tuning = seed % 4 == 3
    command = [*TUNE, "--trials=10"] if tuning else [*RUN, f"--jobs={2 if seed % 10 == 0 else 1}"]
    after = rng.randrange(5 if tuning else N_JOBS - 2)
    delay = 0.2 * rng.random() ** 3
    with started("mt-bench", *command) as process:
        wait_for(rf"\[{after}/" if after else "Run ", every=0.001)
        time.sleep(delay)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(240) == 130, Path("log.txt").read_text()
    assert "RUNNING" not in {run.info.status for run in logged_runs()}
    resume = resume_command(last_words())
    if tuning:
        assert "RUNNING" not in trial_states()
        assert main(resume) == 0
        assert n_ended(trial_states()) == 10
    else:
        assert_resume_completes(uninterrupted, resume)


def test_a_killed_worker_costs_at_most_its_own_job(uninterrupted, empty_store):
    with started("mt-bench", *RUN, "--jobs=2") as process:
        wait_for(r"\[2/")
        family = psutil.Process(process.pid).children(recursive=True)
        next(child for child in family if "spawn_main" in " ".join(child.cmdline())).kill()
        status = process.wait(240)
        assert_all_end(family)
    assert (scores().status != "ok").sum() == status <= 1
    assert_resume_completes(uninterrupted)


def test_a_killed_coordinator_leaves_no_orphan_and_loses_nothing(uninterrupted, empty_store, capsys):
    with started("mt-bench", *RUN, "--jobs=2") as process:
        wait_for(r"\[2/")
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGSTOP)
        assert main(["run", "--resume", wait_for(r"Run (\w+) in")[1]]) == 2
        assert "still going" in capsys.readouterr().err
        process.kill()
        assert_all_end(family)
    assert 2 <= len(finished_jobs()) < N_JOBS
    assert_resume_completes(uninterrupted)


def test_ctrl_c_through_mlflow_run_ends_cleanly(uninterrupted, empty_store, root):
    parameters = {**OPTIONS, "jobs": "2", "output": Path("results").resolve()}
    flags = [word for name, value in parameters.items() for word in ("-P", f"{name}={value}")]
    with started("mlflow", "run", str(root), "--env-manager", "local", "--experiment-name", "own", *flags) as process:
        wait_for(r"\[2/")
        family = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert_all_end([*family, psutil.Process(process.pid)])
    assert wait_for(r"mt-bench run --resume (\w+)")[1] == wait_for(r"Run (\w+) in")[1]
    assert "Traceback" not in Path("log.txt").read_text()
    assert "RUNNING" not in {run.info.status for run in logged_runs()}
    assert len(finished_jobs()) < N_JOBS
    assert_resume_completes(uninterrupted)


def test_two_first_runs_in_an_empty_folder_both_work():
    command = ("mt-bench", "run", "--tasks=synthetic", "--methods=constant")
    with started(*command, log="one.txt") as one, started(*command, log="two.txt") as two:
        assert (one.wait(240), two.wait(240)) == (0, 0), Path("one.txt").read_text() + Path("two.txt").read_text()
    assert len(finished_jobs()) == 2
