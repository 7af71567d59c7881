import dataclasses
import importlib
import re

import numpy as np
import pytest

from mt_bench.errors import InputError


@pytest.fixture
def tuning(root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    return importlib.import_module("benchmarks.tuning")


@pytest.fixture
def tuned(logged_from):
    """One method's results on restaurants, which its own runs rank by AUC."""

    def build(method, losses, trials=20, within_budget=1.0):
        logged = logged_from({"restaurants": {method: losses}})
        figures = dict.fromkeys(("avg_violation", "pct_violation", "search_failed_trials", "search_kept_default"), 0.0)
        figures |= {"search_trials": trials, "search_within_budget": within_budget, "search_fit_cpu_seconds": 0.9}
        for at, result in enumerate(logged.results):
            metrics = {**result.metrics, **figures, "test_log_loss": result.metrics["test_mse"], "test_auc": 0.7}
            job = dataclasses.replace(result.job, metric="auc")
            logged.results[at] = dataclasses.replace(result, job=job, metrics=metrics)
        return logged

    return build


def test_methods_that_ran_apart_get_a_paired_interval(tuning, tuned, tmp_path):
    # The rows differ far more than the methods do, so only pairing can part those.
    rng = np.random.default_rng(0)
    losses = rng.exponential(size=(2, 300))
    tuning.write(tuned("sbr-tuned", losses), tmp_path)
    assert "are not compared: synthetic, restaurants" in (tmp_path / "report.md").read_text()
    tuning.write(tuned("mt-tuned", rng.uniform(1.0, 1.04, losses.shape) * losses), tmp_path)
    report = (tmp_path / "report.md").read_text()
    ratio, low, high = map(float, re.search(r"\| ([\d.]+) \(([\d.]+) to ([\d.]+)\) \| behind \|", report).groups())
    assert 1.015 < low < ratio < high < 1.025
    assert "numbers of trials differ" not in report
    assert "no fair win" not in report
    tuning.write(tuned("mt-tuned", losses / 2, trials=40, within_budget=0.0), tmp_path)
    report = (tmp_path / "report.md").read_text()
    assert "numbers of trials differ on restaurants" in report
    assert "On restaurants that is no fair win" in report


def test_both_methods_get_the_same_flags_and_start_from_one_network(tuning):
    ours, rival = tuning.COMMANDS
    assert ours.removesuffix("mt --set mt.n_initial_fits=1") == rival.removesuffix("sbr")
    with pytest.raises(InputError, match="compares mt and sbr"):
        tuning.commands(["blend"])
