"""`run --tune`: a search inside each outer fold."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from mt_bench.bench.job import Job
from mt_bench.bench.plan import make_plan
from mt_bench.bench.settings import Settings
from mt_bench.datasets import catalogue
from mt_bench.tracking.joining import Origin, distinct_names
from mt_bench.tuning.nested.plan import SearchFlags, with_searches

TASKS = """
import numpy as np
import pandas as pd
from mt_bench.datasets.task import OuterFolds, Split, Task

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"id": np.arange(150.0), "a": rng.random(150)})
TABLE["y"] = 3 * TABLE.a + rng.normal(0, 0.1, 150)
TASKS = [
    Task("crossed", "regression", "", lambda: OuterFolds.crossed(TABLE, "y", stratify=False)),
    Task("held", "regression", "", lambda: Split.at_random(TABLE, "y", stratify=False)),
]
"""
# Its default is far too cautious. It writes down the rows that it meets, and has a fault when a file asks for one.
SPY = """
import json, os, signal
from pathlib import Path
from sklearn.linear_model import Ridge

def note(call, X, alpha):
    with open("seen.txt", "a") as file:
        print(json.dumps([call, alpha, X["id"].tolist()]), file=file)

class Spy(Ridge):
    search_space = {"alpha": (0.001, 30.0)}

    def __init__(self, alpha=30.0):
        super().__init__(alpha=alpha)

    def fit(self, X, y):
        n_fits = Path("seen.txt").read_text().count("fit") if Path("seen.txt").exists() else 0
        for fault in Path().glob(f"*-at-{n_fits}"):
            fault.unlink()
            if "kill" in fault.name:
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyboardInterrupt
        if Path("broken").exists():
            raise FloatingPointError("It diverged.")
        note("fit", X, self.alpha)
        return super().fit(X, y)

    def predict(self, X):
        note("predict", X, self.alpha)
        return super().predict(X)
"""
RUN = "run --tasks mine.py:crossed --methods spy.py:Spy"


@pytest.fixture(autouse=True)
def plug_ins(scratch_folder, monkeypatch):
    Path("mine.py").write_text(TASKS)
    Path("spy.py").write_text(SPY)
    # Drawing takes longer than all the rest.
    monkeypatch.setattr("mt_bench.reporting.document.Document.charts", lambda *_: None)


def seen():
    """The spy's calls since the last look."""
    calls = [json.loads(line) for line in Path("seen.txt").read_text().splitlines()]
    Path("seen.txt").unlink()
    return calls


def fits(calls):
    return [(alpha, rows) for call, alpha, rows in calls if call == "fit"]


def outcome(folder="results"):
    """All of results.csv that does not depend on the clock."""
    return pd.read_csv(f"{folder}/results.csv").filter(regex="^(?!.*seconds|run_id)")


def studies():
    names = optuna.get_all_study_names("sqlite:///optuna.db")
    return [optuna.load_study(study_name=name, storage="sqlite:///optuna.db") for name in sorted(names)]


def resume_line(text):
    return re.search("run: mt-bench (.*)", text)[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["crossed", pytest.param("held", marks=pytest.mark.thorough)])
def test_no_trial_meets_a_row_outside_its_folds_training_rows(command, name):
    assert command(f"run --tasks mine.py:{name} --methods spy.py:Spy --folds 2 --tune 2 --inner-folds 2") == 0
    task, split = catalogue.load(f"{Path('mine.py').resolve()}:{name}")
    calls = seen()
    for fold in range(2):
        if name == "crossed":
            training = set(split.folds[fold][0])
        else:
            training = set(split.X_train["id"].iloc[task.fold(split, fold)[0]])
        final_fit = next(at for at, (call, _, rows) in enumerate(calls) if call == "fit" and set(rows) == training)
        next_job = next((at for at in range(final_fit + 1, len(calls)) if calls[at][0] == "fit"), len(calls))
        in_trials = calls[:final_fit]
        assert len(fits(in_trials)) == 4
        assert {row for _, _, rows in in_trials for row in rows} == training
        assert {row for _, _, rows in calls[final_fit:next_job] for row in rows} > training
        calls = calls[next_job:]


@pytest.mark.slow
def test_a_job_fits_its_best_trial_holds_the_trials_and_counts_their_time(command, store, capsys):
    assert command(f"{RUN},constant --tune 6 --inner-folds 2") == 0
    assert "Not tuned, for want of a search space: constant." in capsys.readouterr().out
    results = pd.read_csv("results/results.csv").set_index("method")
    assert set(results.index) == {"Spy-tuned", "constant"}
    tuned = results.loc["Spy-tuned"]
    (study,) = studies()
    alpha = json.loads(tuned.search_chosen)["alpha"]
    assert alpha == study.best_params["alpha"] < 30

    _, split = catalogue.load(f"{Path('mine.py').resolve()}:crossed")
    by_hand = Ridge(alpha).fit(split.X_train, split.y_train).predict(split.X_test)
    assert tuned.test_mse == pytest.approx(np.mean((by_hand - split.y_test) ** 2), rel=1e-4)

    job = store.get(tuned.run_id).data
    assert (job.params["alpha"], job.tags["optuna.study"]) == (str(alpha), study.study_name)
    trials = store.children(tuned.run_id)
    assert [run.info.run_id for run in trials] == [trial.user_attrs["run_id"] for trial in study.trials]
    assert len(trials) == tuned.search_trials == 6
    spent = [value for run in trials for name, value in run.data.metrics.items() if name.endswith("/fit_cpu_seconds")]
    assert tuned.fit_cpu_seconds > tuned.search_fit_cpu_seconds == pytest.approx(sum(spent))
    assert re.search(r"\| crossed \| Spy-tuned \| 6 \| 0 of 1 \| 1 of 1 \|", Path("results/report.md").read_text())


@pytest.mark.thorough
def test_the_first_folds_search_is_that_of_tune(command):
    command(f"{RUN} --tune 7")
    nested = fits(seen())
    command("tune --tasks mine.py:crossed --methods spy.py:Spy --trials 7")
    assert fits(seen())[: len(nested) - 1] == nested[:-1]


@pytest.mark.slow
def test_an_interrupted_run_repeats_no_fit_and_ends_as_a_whole_one(command, store, capsys):
    line = f"{RUN} --tune 7 --inner-folds 2"
    command(f"{line} --output whole --storage whole.db")
    whole = fits(seen())
    # In a trial's second fold, in a trial that the sampler drew from earlier results, and in the final fit.
    for n_fits in (1, len(whole) - 2, len(whole) - 1):
        Path(f"interrupt-at-{n_fits}").touch()
    for _ in range(3):
        assert command(line) == 130
        assert not store.search("attributes.status = 'RUNNING'")
        line = resume_line(capsys.readouterr().err)
    assert command(line) == 0
    assert fits(seen()) == whole
    pd.testing.assert_frame_equal(outcome(), outcome("whole"))
    assert [run.info.status for run in store.children(line.split()[-1])] == ["FINISHED"]


@pytest.mark.thorough
def test_a_killed_run_repeats_no_fit_and_ends_as_a_whole_one(command, store):
    line = f"{RUN} --tune 7 --folds 2"
    command(f"{line} --output whole --storage whole.db")
    whole = fits(seen())
    Path(f"kill-at-{len(whole) - 3}").touch()
    killed = subprocess.run([sys.executable, "-u", "-m", "mt_bench", *line.split()], capture_output=True, text=True)
    assert killed.returncode == -9
    assert command(f"run --resume {killed.stdout.split()[1]}") == 0
    assert fits(seen()) == whole
    pd.testing.assert_frame_equal(outcome(), outcome("whole"))
    assert not store.search("attributes.status = 'RUNNING'")


@pytest.mark.thorough
def test_more_workers_than_jobs_change_nothing(command):
    command(f"{RUN} --tune 8 --output serial")
    serial = fits(seen())
    assert command(f"{RUN} --tune 8 --jobs 2") == 0
    assert fits(seen()) == serial
    pd.testing.assert_frame_equal(outcome(), outcome("serial"))


@pytest.mark.slow
def test_a_resume_after_an_edit_starts_a_new_study_and_so_does_a_new_run(command, capsys):
    line = f"{RUN} --tune 2 --inner-folds 1"
    Path("interrupt-at-1").touch()
    assert command(line) == 130
    Path("spy.py").write_text(f"{SPY}\n# edited\n")
    assert command(resume_line(capsys.readouterr().err)) == 0
    assert "plug-in code: was" in capsys.readouterr().out
    assert command(line) == 0
    n_complete = [len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE])) for study in studies()]
    assert sorted(n_complete) == [1, 2, 2]


@pytest.mark.slow
def test_a_job_with_no_complete_trial_fails_and_a_resume_searches_again(command, capsys):
    Path("broken").touch()
    assert command(f"{RUN} --tune 2 --inner-folds 1") == 1
    said = capsys.readouterr().out
    assert re.search("No trial was completed. The first failed with: .*It diverged", said)
    Path("broken").unlink()
    assert command(resume_line(said)) == 0
    assert outcome().set_index("method").status["Spy-tuned"] == "ok"


@pytest.mark.thorough
def test_a_trial_that_runs_out_of_time_still_counts_in_the_time_to_fit(command, store):
    line = "run --tasks synthetic --methods mt --set mt.estimator=linear --tune 2 --inner-folds 1 --max-seconds 1e-9"
    assert command(line) == 0
    (job,) = pd.read_csv("results/results.csv").itertuples()
    default, cut_short = store.children(job.run_id)
    assert cut_short.data.tags["mt_bench.status"] == "pruned"
    assert job.search_fit_cpu_seconds > 1.0001 * default.data.metrics["fold0/fit_cpu_seconds"]


@pytest.mark.thorough
def test_a_method_that_cannot_do_the_task_is_skipped(command):
    assert command("run --tasks mine.py:held,moons --methods lightgbm-tuned --tune 1 --inner-folds 1") == 0
    assert outcome().set_index("task").status.to_dict() == {"held": "ok", "moons": "skipped"}


def planned(methods, *settings, **flags):
    settings = Settings.parse(settings, methods)
    jobs = make_plan(["synthetic"], methods, "quick", 1, 0, settings).jobs
    return with_searches(jobs, SearchFlags(**flags), settings, print)


def test_lightgbm_tuned_is_lightgbm_with_a_search():
    assert planned(["lightgbm-tuned"]) == planned(["lightgbm"], tune=20)
    assert planned(["lightgbm-tuned"], "lightgbm-tuned.n_trials=4") == planned(["lightgbm"], tune=4)
    assert planned(["lightgbm", "lightgbm-tuned"], tune=4) == planned(["lightgbm"], tune=4)
    (job,) = planned(["lightgbm-tuned"], "lightgbm-tuned.l2=2")
    assert (job.parameters, job.search["held"]) == ({"l2": 2}, [])


def test_settings_are_held_and_a_variant_keeps_its_name():
    (job,) = planned(["trees@slow"], "trees@slow.learning_rate=0.01", tune=3)
    assert (job.label, job.search["held"]) == ("trees@slow-tuned", ["learning_rate"])
    assert (
        Origin("", "", "trees@slow.learning_rate=0.01 mt.alpha=1").settings_of(job) == "trees@slow.learning_rate=0.01"
    )


def test_a_report_keeps_searches_of_different_budgets_apart():
    runs = [(Origin(f"run {n}", "quick", ""), planned(["trees"], tune=n)) for n in (1, 2)]
    assert [job.label for (job,) in distinct_names(runs)] == ["trees-tuned (run 1)", "trees-tuned (run 2)"]


def test_a_job_without_a_search_is_stored_as_earlier_releases_stored_it():
    assert not {"search", "outer_fold"} & set(Job("t", "t", "m", "m", {}, 0, 0).to_dict())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--methods trees --tune 0", "--tune must be"),
        ("--methods trees --tune 2 --inner-folds 6", "--inner-folds must be"),
        ("--methods trees --tune 2 --max-seconds 0", "--max-seconds must be"),
        ("--methods constant --tune 2", "no search space for constant"),
        ("--methods trees --inner-folds 2", "--inner-folds has no effect"),
        ("--methods trees --storage other.db", "--storage has no effect"),
        ("--methods trees --tune 2 --max-violation 1", "crossed has no constraint"),
        ("--methods spy.py:Spy --tune 2 --set Spy.alpha=1", "none is left to tune"),
        ("--methods lightgbm,lightgbm-tuned --tune 2 --set lightgbm.l2=1", "such as lightgbm@other"),
    ],
)
def test_bad_input_gets_one_message_before_any_run(command, store, capsys, flags, message):
    assert command(f"run --tasks mine.py:crossed {flags}") == 2
    assert message in capsys.readouterr().err
    assert not store.search("")
