import subprocess
import sys
from pathlib import Path

import optuna
import pytest

from mt_bench.errors import InputError
from mt_bench.tuning.storage import open_storage, storage_url

RACER = """
from mt_bench.tuning.storage import open_storage, storage_url
print(flush=True)
input()
open_storage(storage_url(None)).study("s", ["loss"], {"a": 1})[0].ask()
"""


def test_first_runs_started_together_share_one_study(load_study):
    line = [sys.executable, "-c", RACER]
    racers = [subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.write(b"\n")
        racer.stdin.flush()
    for racer in racers:
        racer.communicate(timeout=100)
    assert [racer.returncode for racer in racers] == [0, 0, 0]
    assert len(load_study("s").trials) == 3


def test_a_study_of_another_program_is_left_alone():
    storage = open_storage(storage_url(None))
    optuna.create_study(storage=storage.backend, study_name="s").ask()
    study, note = storage.study("s", ["loss"], {})
    assert study.study_name == "s #2"
    assert "mt-bench did not make it" in note


def test_a_file_that_is_no_database_is_refused():
    Path("notes.txt").write_text("Not a database. " * 100)
    with pytest.raises(InputError, match="Cannot open the Optuna storage"):
        open_storage(storage_url("notes.txt"))
