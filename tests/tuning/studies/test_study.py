import itertools
import math
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mt_bench.bench.job import Job
from mt_bench.reporting.studies import verdict_table
from mt_bench.tuning.studies.effects import FAILED, HELD, UNTOLD, Effect, effect, verdict
from mt_bench.tuning.studies.experiments import EXPERIMENTS, Factor
from mt_bench.tuning.studies.grid import GridResult, balanced_cells

FACTORS = EXPERIMENTS["original"].factors
NAMES = [factor.name for factor in FACTORS]


def test_the_grids_have_the_thesiss_sizes_and_claims_name_real_levels():
    assert [len(balanced_cells(e.factors, 1)) for e in EXPERIMENTS.values()] == [4, 144, 96, 24]
    for experiment in EXPERIMENTS.values():
        levels = {factor.name: set(factor.levels) for factor in experiment.factors}
        assert all({*claim.these, *claim.those} <= levels[claim.factor] for claim in experiment.claims)


@pytest.mark.parametrize("name", ["original", "semi-supervised"])
@pytest.mark.parametrize("share", [0.25, 0.5])
def test_a_share_uses_levels_and_their_pairs_evenly(name, share):
    factors = EXPERIMENTS[name].factors
    cells = balanced_cells(factors, share)
    assert len(set(cells)) == share * math.prod(len(factor.levels) for factor in factors)
    for size, allowed in ((1, 0), (2, 1)):
        for columns in itertools.combinations(range(len(factors)), size):
            counts = Counter(tuple(cell[column] for column in columns) for cell in cells)
            assert len(counts) == math.prod(len(factors[column].levels) for column in columns)
            assert max(counts.values()) - min(counts.values()) <= allowed


def test_on_a_full_grid_the_interval_is_that_of_a_paired_t_test():
    runs = pd.DataFrame([(*cell, fold) for cell in balanced_cells(FACTORS, 1) for fold in range(4)])
    runs = runs.set_axis([*NAMES, "fold"], axis=1).assign(score=np.random.default_rng(0).normal(size=len(runs)))
    means = runs.groupby(["master_loss", "fold"]).score.mean()
    measured = effect(runs, FACTORS, "score", "master_loss", ["mse"], ["mae"])
    expected = stats.ttest_rel(means["mse"], means["mae"]).confidence_interval()
    assert (measured.size - measured.noise, measured.size + measured.noise) == pytest.approx(tuple(expected))


def test_on_a_share_the_interval_covers_a_planted_effect_at_its_stated_rate():
    runs = pd.DataFrame(balanced_cells(FACTORS, 0.12), columns=NAMES).assign(fold=0)
    rng = np.random.default_rng(0)
    truth = 2.0 * (runs.pairs == "all") + 5.0 * (runs.alpha == "1.0")
    covered = []
    for _ in range(200):
        noisy = runs.assign(score=truth + rng.normal(size=len(runs)))
        measured = effect(noisy, FACTORS, "score", "pairs", ["all"], ["ground", "group"])
        covered.append(abs(measured.size - 2) < measured.noise)
    assert 0.9 < np.mean(covered) < 0.99


def test_factors_that_always_move_together_get_no_verdict():
    factors = [Factor.of("a", 0, 1), Factor.of("b", 0, 1)]
    runs = pd.DataFrame({"a": ["0", "1"], "b": ["0", "1"], "fold": 0, "score": [0.0, 9.0]})
    assert verdict(effect(runs, factors, "score", "a", ["1"], ["0"]), "better", 0.1) == UNTOLD


@pytest.mark.parametrize(
    ("size", "noise", "verdicts"),
    [
        (3, 1, (HELD, HELD, FAILED, HELD)),
        (-3, 1, (FAILED, FAILED, FAILED, HELD)),
        (0, 0.5, (FAILED, HELD, HELD, FAILED)),
        (0.5, 2, (UNTOLD, UNTOLD, UNTOLD, UNTOLD)),
        (3, math.inf, (UNTOLD, UNTOLD, UNTOLD, UNTOLD)),
    ],
)
def test_the_rule(size, noise, verdicts):
    kinds = ("better", "no worse", "same", "different")
    assert tuple(verdict(Effect(size, noise), kind, 1.0) for kind in kinds) == verdicts


@pytest.mark.parametrize(("worst", "expected"), [("ground", HELD), ("group", FAILED)])
def test_the_verdict_follows_the_data(worst, expected):
    curves = pd.DataFrame([(*cell, 0, step) for cell in balanced_cells(FACTORS, 1) for step in range(2)])
    curves = curves.set_axis([*NAMES, "fold", "iteration"], axis=1).assign(score=0.9)
    curves["violation"] = np.where(curves.pairs == worst, 0.1, 0.001) * np.random.default_rng(0).uniform(1, 2, 288)
    job = Job("t", "t", "mt", "mt", {}, 0, 0, metric="r2")
    table = verdict_table(EXPERIMENTS["original"], [GridResult(job, FACTORS, "avg_violation", 1.0, 144, curves, [])])
    assert table.set_index("the thesis's conclusion").verdict["Ground pairs leave more violations"] == expected


@pytest.mark.slow
def test_a_study_resumes_and_grows_without_repeating_a_fold(command, store, load_study, folds_run, capsys):
    line = "study original --folds 2 --iterations 1 --set mt.estimator=linear mt.n_copies=1 --share"
    folds_run.interrupt_at = 3
    assert command(f"{line} 0.02") == 130
    assert command(re.search("run: mt-bench (.*)", capsys.readouterr().err)[1]) == 0
    assert len(folds_run) == 6
    assert command(f"{line} 0.03") == 0
    assert len({job.key for job in folds_run}) == len(folds_run)
    assert all(job.blind and job.parameters["n_iter"] == 1 for job in folds_run)
    curves = pd.read_csv("results/original/curves.csv", dtype={"alpha": str, "beta": str}, keep_default_na=False)
    assert len(curves) == 4 * 2 * 2
    trial = load_study("original/synthetic").trials[-1]
    logged = store.client.get_metric_history(trial.user_attrs["run_id"], "fold1/val_r2")
    drawn = curves.merge(pd.DataFrame([trial.params | {"fold": 1}]))
    assert list(drawn.score) == pytest.approx([metric.value for metric in logged[:2]])
    assert "4 of the 144 settings, 2 of the 5 folds" in Path("results/original/report.md").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Name the study"),
        ("orignal", "Did you mean 'original'"),
        ("original --share 0", "--share must be"),
        ("original --iterations 0", "--iterations must be"),
        ("original --set mt.alpha=1", "varies alpha"),
        ("classification-losses --tasks synthetic", "Regression has no classes"),
        ("semi-supervised --set mt.estimator=linear", "cannot continue"),
    ],
)
def test_bad_input_gets_one_message(command, capsys, words, message):
    assert command(f"study {words}") == 2
    assert message in capsys.readouterr().err
