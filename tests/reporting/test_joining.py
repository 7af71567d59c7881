"""Reports of several runs, and of one run among published scores."""

import importlib
import shlex
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from mt_bench.bench.job import Job
from mt_bench.cli import main
from mt_bench.errors import InputError
from mt_bench.reporting.benchmark import write_report
from mt_bench.reporting.comparison import compare
from mt_bench.reporting.published import read_scores, write_scores
from mt_bench.reporting.ranking import rank
from mt_bench.tracking.joining import Origin, distinct_names
from mt_bench.tracking.reading import latest_run
from mt_bench.tracking.store import open_store

RIDGE = "sklearn.linear_model:Ridge"


def run(flags):
    assert main(["run", *shlex.split(flags)]) == 0
    return latest_run(open_store())


@pytest.mark.slow
def test_joined_runs_keep_their_settings_apart(empty_store):
    runs = [
        run(f"--tasks synthetic --methods constant,{RIDGE} --folds {folds} --set Ridge.alpha={alpha} --output {alpha}")
        for folds, alpha in ((2, 1), (1, 99))
    ]
    assert main(["report", *runs]) == 0
    table = pd.read_csv("results/results.csv").groupby("method").test_mse.agg(list)
    assert table.map(len).to_dict() == {"Ridge (run 1)": 2, "Ridge (run 2)": 1, "constant": 2}
    assert table["Ridge (run 2)"] == pd.read_csv("99/results.csv").test_mse[1:].tolist()
    report = Path("results/report.md").read_text()
    assert "| run 2 | quick | Ridge.alpha=99 | 0 | 1 | 1 | Ridge (run 2) |" in report
    assert "only the 1 fold(s) that all methods share" in report


def test_other_data_or_another_profile_is_kept_apart_too():
    def names(*runs):
        given = [(Origin(str(at), p, ""), [Job(t, t, "m", "m", {}, 0, 0, d)]) for at, (t, d, p) in enumerate(runs)]
        return [(job.task, job.label) for (job,) in distinct_names(given)]

    assert names(("a", "x", "quick"), ("a", "y", "quick")) == [("a (0)", "m"), ("a (1)", "m")]
    assert names(("a", "x", "quick"), ("b", "y", "thesis")) == [("a", "m (0)"), ("b", "m (1)")]
    assert names(("a", "x", "quick"), ("a", "x", "thesis")) == [("a", "m")] * 2  # which gave it the same parameters


@pytest.mark.slow
def test_one_method_is_ranked_among_published_ones_as_if_all_had_run_together(empty_store, capsys):
    tasks = "--tasks synthetic,interactions"
    run(f"{tasks} --methods constant,trees --folds 2 --output theirs")
    run(f"{tasks} --methods {RIDGE} --against theirs --output joined")
    assert "trees" in capsys.readouterr().out.rpartition("mean rank")[2]
    run(f"{tasks} --methods constant,trees,{RIDGE} --output together")
    joined, together = (Path(f"{name}/report.md").read_text().splitlines() for name in ("joined", "together"))
    assert [line.split("|")[1:6] for line in joined[6:9]] == [line.split("|")[1:6] for line in together[6:9]]
    assert set(pd.read_csv("joined/scores.csv").method) == {"Ridge"}
    assert "{Ridge} & " in Path("joined/ranking.tex").read_text()
    assert Path("joined/loss-against-time.pdf").read_bytes().startswith(b"%PDF")

    assert main(["report", "--against", "theirs/scores.csv"]) == 0
    assert "| trees (published) |" in Path("results/report.md").read_text()
    before = latest_run(open_store())
    scores = pd.read_csv("theirs/scores.csv")
    scores.assign(digest="other").to_csv("other.csv", index=False)
    for flags, message in (
        ("--tasks moons --against theirs", "none for your"),
        (f"{tasks} --against other.csv", "differ"),
    ):
        assert main(["run", *flags.split()]) == 2
        assert message in capsys.readouterr().err
    assert latest_run(open_store()) == before


def test_scores_survive_their_file_and_damage_is_named(logged_from, tmp_path):
    logged = logged_from({"=1+1": {"@a": [1.0, 3.0], "NA": [2.0, float("nan")]}})
    path = write_scores(logged, tmp_path)
    text, read = path.read_text(), read_scores(tmp_path)
    assert [(r.job.place, r.status) for r in read.results] == [(r.job.place, r.status) for r in logged.results]
    assert read.losses["=1+1", "@a", 0, 0].share.sum() == pytest.approx(2, rel=1e-3)
    assert write_scores(read, tmp_path).read_text() == text
    table = pd.read_csv(path, keep_default_na=False)
    for damaged, message in [
        (table.assign(format=2), "newer release"),
        (table.drop(columns="digest"), "no column 'digest'"),
        (table.assign(block_losses="1 2"), "damaged"),
        (pd.concat([table, table]), "repeated"),
        (table.assign(test_mse="high"), "'high'"),
        (table[:0], "no rows"),
    ]:
        damaged.to_csv(path, index=False)
        with pytest.raises(InputError, match=message):
            read_scores(path)


def test_a_report_names_what_is_missing_and_keeps_names_text_in_latex(logged_from, tmp_path):
    logged = logged_from({task: {"a_b": [1.0, 2.0], "[x]\\input{y}%": [2.0, 2.5]} for task in ("s", "t", "u&")})
    logged.missing.append(logged.results.pop().job)
    write_report(logged, tmp_path)
    assert "Missing: u&amp; lacks 1 fold(s) of [x]" in Path("report.html").read_text()
    latex = Path("ranking.tex").read_text()
    assert "\\input" not in latex and r"{a\_b}" in latex and r"{u\&}" in latex and r"\{y\}\%" in latex


def test_fresh_field_scores_replace_their_own_and_never_join_other_data(logged_from, tmp_path, root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    with_published = importlib.import_module("benchmarks.publishing").with_published
    write_scores(logged_from({task: {"a": [1.0], "b": [2.0]} for task in ("one", "two")}), tmp_path)
    fresh = logged_from({"one": {"a": [3.0]}})
    losses = {(r.job.task, r.job.label): r.metrics["test_mse"] for r in with_published(fresh, tmp_path).results}
    assert losses == {("one", "a"): 3, ("one", "b"): 2, ("two", "a"): 1, ("two", "b"): 2}
    fresh.results[0] = replace(fresh.results[0], job=replace(fresh.results[0].job, digest="another"))
    with pytest.raises(InputError, match="those of b on one"):
        with_published(fresh, tmp_path)


def test_the_best_rival_is_taken_anew_on_each_task(logged_from, root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    against_best_rivals = importlib.import_module("benchmarks.field").against_best_rivals
    one = {"blend": [1.0], "lightgbm": [4.0], "xgboost": [8.0], "ebm": [1.0]}
    two = {"blend": [3.0], "lightgbm": [9.0], "xgboost": [3.0], "ebm": [6.0]}
    for task in (one, two):  # the unconstrained models are neither rivals nor compared with them
        task |= {"mlp": [0.1], "lightgbm-unconstrained": [0.1]}
    table = against_best_rivals(rank(compare(logged_from({"one": one, "two": two})).values()))
    assert table.to_numpy().tolist() == [["blend", "0.500", "1.000 (two)", "1.000"]]


def test_additive_is_compared_with_a_rival_on_the_tasks_that_both_ran(logged_from, root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    against_additive_models = importlib.import_module("benchmarks.field").against_additive_models
    losses = {"one": {"additive": [1.0], "ebm": [8.0]}, "two": {"additive": [4.0], "ebm": [2.0]}}
    table = against_additive_models(rank(compare(logged_from(losses)).values()))
    assert table.iloc[:, :3].to_numpy().tolist() == [["ebm", "0.500", 2]]
