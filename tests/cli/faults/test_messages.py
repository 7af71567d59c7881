"""The exit status and the one message of whatever ends a command."""

import errno
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from mt_bench import load_model
from mt_bench.cli import main

from .harness import FIT, ONE_JOB, TUNE, complaint, free_port, logged_runs


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (raising(KeyError("oops")), "Unexpected KeyError ('oops'). Set MT_BENCH_TRACEBACK=1"),
        (raising(MemoryError()), "The memory ran out"),
        (raising(OSError(errno.EIO, "Input/output error", "table.csv")), "Cannot use table.csv (Input/output error)"),
        (raising(OSError(errno.ENOSPC, "No space left on device")), "The disk is full"),
        (raising(FloatingPointError("overflow")), "overflow"),
        (lambda _: sys.exit(1), "some code called sys.exit(1)"),
    ],
)
def test_an_audit_that_breaks_does_not_look_like_violations(failure, expected, monkeypatch, capsys):
    monkeypatch.setattr("mt_bench.cli.audit.execute", failure)
    assert main(["audit", "model.mtb", "table.csv"]) == 3
    assert expected in complaint(capsys)


def test_the_traceback_is_there_on_request(monkeypatch, capsys):
    monkeypatch.setattr("mt_bench.cli.listing.execute", raising(KeyError("oops")))
    monkeypatch.setenv("MT_BENCH_TRACEBACK", "1")
    assert main(["list"]) == 3
    assert ", in fail\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@{place}/db",
        "postgresql://me@{place}/db?password=hunter2",
        "postgresql://{place}/db?sslmode=disable&password=a@hunter2",
        "postgresql://me:a@hunter2@{place}/db",
        "postgresql://me:a/hunter2@{place}/db",
        "nonsense://me:hunter2@{place}/db",
        "nonsense://{place}/db?password=hunter2",
    ],
)
def test_no_message_shows_a_password(url, empty_store, monkeypatch, capfd):
    # No driver is reached, so a URL that is misread leads nowhere.
    monkeypatch.setattr("sqlalchemy.Engine.raw_connection", raising(ConnectionRefusedError(f"No answer from {url}")))
    url = url.format(place=f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
    assert main(ONE_JOB) in (2, 3)
    assert "hunter2" not in complaint(capfd)
    with pytest.raises(SystemExit):
        main([*TUNE, f"--storge={url}"])
    assert "hunter2" not in capfd.readouterr().err


def test_fit_saves_its_model_before_it_logs_it(empty_store, table, monkeypatch, capsys):
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    monkeypatch.setattr(
        "mlflow.store.artifact.local_artifact_repo.LocalArtifactRepository.log_artifacts", raising(full)
    )
    assert main([*FIT, "--method=trees"]) == 3
    spare = Path(re.search("The trained model is in (.*)", complaint(capsys))[1])
    assert load_model(spare).score(table[["x", "group"]], table.y) > 0.5
    assert [run.info.status for run in logged_runs()] == ["FAILED"]


def test_fit_says_once_that_a_bound_is_missed(empty_store, table, capsys):
    Path("task.yaml").write_text("version: 1\nname: own\ndata: table.csv\ntarget: y\nconstraints: [didi: group]\n")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert main(["fit", "task.yaml", "--method=mt", "--set", "mt.n_iter=0", "mt.estimator=linear"]) == 0
    said = [*capsys.readouterr().out.splitlines(), *(str(warning.message) for warning in caught)]
    assert sum("is not met on the training rows" in line for line in said) == 1
    assert list(Path().glob("*.mtb")) == []


@pytest.mark.slow
def test_a_letter_that_the_terminal_lacks_is_spelled_out(table):
    table.rename(columns={"x": "größe"}).to_csv("table.csv", index=False)
    words = ["fit", "table.csv", "--target", "y", "--method", "constant", "--no-track", "--no-report"]
    done = subprocess.run(
        [Path(sys.executable).with_name("mt-bench"), *words],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    assert rb"gr\xf6\xdfe" in done.stdout
