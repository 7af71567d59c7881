"""Results that other code made are repeated, or reused with a note."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import mt_bench
from mt_bench.cli import main

from .harness import ONE_JOB, TUNE

NOTE = "come from another version of mt-bench"
STUDY = ["study", "original", "--share=0.02", "--folds=1", "--iterations=1", "--set", "mt.max_epochs=2"]


@pytest.fixture
def upgrade(monkeypatch, empty_store):
    """Call it to make the source read differently from then on."""

    def forget():
        code = sys.modules.get("mt_bench.tracking.code")
        if code:
            code.code_digest.cache_clear()

    read_text = Path.read_text

    def read_with_edit(path, *arguments, **options):
        text = read_text(path, *arguments, **options)
        return f"{text}#" if path.suffix == ".py" else text

    def change():
        monkeypatch.setattr(Path, "read_text", read_with_edit)
        forget()

    yield change
    forget()


@pytest.mark.slow
@pytest.mark.parametrize("command", [STUDY, [*TUNE, "--trials=1"]], ids=["study", "tune"])
def test_a_search_says_when_it_reuses_trials_of_other_code(command, upgrade, capsys):
    assert main(command) == main(command) == 0
    assert NOTE not in capsys.readouterr().out
    upgrade()
    assert main(command) == 0
    assert NOTE in capsys.readouterr().out


@pytest.mark.slow
def test_resume_and_report_say_when_they_reuse_jobs_of_other_code(upgrade, capsys):
    assert main(ONE_JOB) == 0
    commands = (["report"], ["run", "--resume", capsys.readouterr().out.split()[1]])
    for notes in (0, 2):
        assert [main(command) for command in commands] == [0, 0]
        assert capsys.readouterr().out.count(NOTE) == notes
        upgrade()


@pytest.mark.slow
def test_the_leaderboard_repeats_what_other_code_made(upgrade, root, monkeypatch, capsys):
    monkeypatch.syspath_prepend(root)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "leaderboard")  # so that it is unset afterwards
    reference = importlib.import_module("benchmarks.reference")
    reported = []
    small = SimpleNamespace(COMMANDS=[" ".join(ONE_JOB[1:])], write=lambda logged, *_: reported.append(logged))
    monkeypatch.setitem(reference.REPORTS, "leaderboard", small)

    def make(*flags):
        monkeypatch.setattr(sys, "argv", ["reference", "leaderboard", "--jobs=1", *flags])
        reference.main()
        (result,) = reported[-1].results
        return result.run_id, NOTE in capsys.readouterr().out

    first, _ = make()
    assert make() == (first, False)
    upgrade()
    assert make("--report-only") == make("--reuse") == (first, True)
    second, _ = make()
    assert second != first
    assert make() == (second, False)


@pytest.mark.slow
def test_the_digest_follows_the_source_and_not_its_place(root):
    from mt_bench.tracking.code import code_digest

    for folder in (Path(mt_bench.__file__).parent, root / "tasks"):
        shutil.copytree(folder, folder.name, ignore=shutil.ignore_patterns("__pycache__"))

    Path("MLproject").touch()  # which marks a checkout

    def digest_of_copy():
        script = "from mt_bench.tracking.code import code_digest; print(code_digest(), end='')"
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": "."}, text=True)

    digests = [digest_of_copy()]
    for file in ("mt_bench/training/master/step.py", "tasks/synthetic.py"):
        Path(file).write_text(Path(file).read_text() + "\nCHANGED = True\n")
        digests.append(digest_of_copy())
    assert digests[0] == code_digest()
    assert len(set(digests)) == 3
