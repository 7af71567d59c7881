"""Runs the commands of the tutorials as a reader would, each in a new process."""

import json
import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sysconfig
import time
from pathlib import Path

import pandas as pd
import pytest

from mt_bench import load_model


def test_the_example_files_are_the_documented_ones(root):
    generated = runpy.run_path(str(root / "examples/make_loans.py"))["make_loans"]()
    assert generated.to_csv(index=False, lineterminator="\n") == (root / "examples/loans.csv").read_text()
    assert (root / "examples/loans.yaml").read_text() in (root / "docs/tutorials/first-model.md").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="the tutorial sends its request with curl")
def test_the_tutorial_runs_through_to_a_served_answer(root, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("loans.csv", "loans.yaml"):
        shutil.copy(root / "examples" / name, name)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    page = (root / "docs/tutorials/first-model.md").read_text()
    *commands, serve, request = (block.replace("5001", str(port)) for block in re.findall(r"(?s)```sh\n(.*?)```", page))
    for command in commands:
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert pd.read_csv("scored.csv", dtype=str)["loan_id"].tolist() == [f"{n:04d}" for n in range(1, 601)]
    assert pd.read_csv("results/audit.csv")["pct_violation"].tolist() == [0, 0]
    assert pd.read_csv("results/results.csv")["status"].tolist() == ["ok", "ok"]

    with Path("server.log").open("w") as log:
        server = subprocess.Popen(serve, shell=True, stdout=log, stderr=log, start_new_session=True)
    try:
        for _ in range(600):
            assert server.poll() is None, Path("server.log").read_text()
            if (answer := subprocess.run(request, shell=True, capture_output=True, text=True)).returncode == 0:
                break
            time.sleep(0.3)
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()
    answers = pd.DataFrame(json.loads(answer.stdout)["predictions"])
    rows = pd.DataFrame(json.loads(request.split("-d ")[1].strip("'\n"))["dataframe_records"])
    assert answers["prediction"].tolist() == ["no", "yes"]
    assert answers["probability_yes"].tolist() == pytest.approx(load_model("risk.mtb").predict_proba(rows)[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["tutorials/credit", "tutorials/claims", pytest.param("how-to/shapes", marks=pytest.mark.thorough)]
)
def test_the_modelling_tutorials_run_and_print_what_they_quote(name, root, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"])
    shutil.copytree(root / "examples", ".", dirs_exist_ok=True)
    page, printed = (root / f"docs/{name}.md").read_text(), ""
    for command in re.findall(r"(?s)```sh\n(.*?)```", page):
        done = subprocess.run(f"set -e\n{command}", shell=True, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        printed += done.stdout
    for code in re.findall(r"(?s)```python\n(.*?)```", page):
        exec(code, {})

    def without_figures(text):
        return re.sub(r"[\d\s.,e+%-]+", " ", text).strip()

    quoted = [line for block in re.findall(r"(?s)```text\n(.*?)```", page) for line in block.splitlines()]
    assert [line for line in quoted if without_figures(line) not in without_figures(printed)] == []
    assert all(Path(report).is_file() for report in re.findall(r"--report (\S+)", page))
