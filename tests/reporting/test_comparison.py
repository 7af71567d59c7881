import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from mt_bench._utils import resampling
from mt_bench.reporting import charts, comparison
from mt_bench.reporting.benchmark import add_ranking
from mt_bench.reporting.comparison import compare
from mt_bench.reporting.document import Document
from mt_bench.reporting.published import read_scores, write_scores
from mt_bench.reporting.ranking import critical_difference, rank
from mt_bench.reporting.ranking_plots import level_groups


def equally_good(rng, n_rows=400, n_folds=3):
    """Squared errors of two methods that each miss the truth by as much, and hardly change from fold to fold."""
    noise = rng.normal(size=n_rows)
    return {
        name: (noise + rng.normal(0, 0.5, n_rows) + rng.normal(0, 0.05, (n_folds, n_rows))) ** 2 for name in ("a", "b")
    }


@pytest.mark.slow
@pytest.mark.parametrize("published", [False, True])
def test_two_equally_good_methods_are_told_apart_one_time_in_twenty(published, logged_from, tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "resample", functools.cache(resampling.resample))
    rng = np.random.default_rng(0)
    losses = {str(number): equally_good(rng) for number in range(400)}
    logged = read_scores(write_scores(logged_from(losses), tmp_path)) if published else logged_from(losses)
    false_alarms = np.mean([found.verdict("a", "b") != "unclear" for found in compare(logged).values()])
    assert 0.025 < false_alarms < 0.08
    over_folds = [stats.ttest_rel(own["a"].mean(axis=1), own["b"].mean(axis=1)).pvalue for own in losses.values()]
    assert np.mean(np.less(over_folds, 0.05)) > 0.5  # which is what a test over folds that share their rows would do


@pytest.mark.parametrize("n_rows", [1500, 15_000])
def test_the_interval_is_that_of_a_paired_t_test_over_many_rows(n_rows, logged_from):
    losses = equally_good(np.random.default_rng(1), n_rows)
    gap = compare(logged_from({"t": losses}))["t"].gap("a", "b")
    expected = stats.ttest_rel(losses["a"].mean(axis=0), losses["b"].mean(axis=0)).confidence_interval()
    assert (gap.low, gap.high) == pytest.approx(expected, abs=0.05 * (expected.high - expected.low))


def test_a_weighted_auc_is_scikit_learns():
    rng = np.random.default_rng(0)
    chance, weights = rng.random(60).round(1), resampling.resample(60)[:5]
    is_second = rng.random(60) < chance
    expected = [roc_auc_score(is_second, chance, sample_weight=own) for own in weights]
    assert resampling.weighted_auc(chance, is_second, weights) == pytest.approx(expected)


def test_a_noisy_method_is_not_tied_where_a_better_one_is_behind(logged_from):
    base, wobble = np.linspace(4, 5, 100), np.resize([-1, 1], 100)
    methods = {"first": base, "second": base + 0.05, "noisy": base + 0.1 + 3 * wobble, "level": base + 0.01 + wobble}

    def standings(*names):
        return compare(logged_from({"t": {name: methods[name] for name in names}}))["t"].standings()

    assert standings("first", "second") == {"first": "best", "second": "behind"}
    assert standings("first", "second", "noisy") == {"first": "leads", "second": "behind", "noisy": "unclear"}
    assert standings(*methods) == {"first": "tied", "level": "tied", "second": "behind", "noisy": "unclear"}


def test_methods_are_compared_on_the_folds_that_all_have_and_not_without_their_rows(logged_from):
    logged = logged_from({"t": {"a": [[1.0, 1.0], [9.0, 9.0]], "b": [[2.0, 2.0]]}})
    assert compare(logged)["t"].losses.to_dict() == {"a": 1, "b": 2}
    logged.losses.clear()
    assert compare(logged)["t"].standings() == {}


def test_a_ranking_by_hand(logged_from):
    mine = [1, 1, 4, 1, 1, np.nan]
    tasks = {f"t{at}": {"mine": [loss] * 3, "lightgbm": [2.0] * 3, "poor": [8.0] * 3} for at, loss in enumerate(mine)}
    ranking = rank(compare(logged_from(tasks)).values())
    assert ranking.ranks.mean().to_dict() == pytest.approx({"mine": 9 / 6, "lightgbm": 10 / 6, "poor": 17 / 6})
    ratio = ranking.loss_ratio("mine")
    assert pytest.approx(ratio.low) == 0.5 and ratio.value == pytest.approx(0.125**0.2) and ratio.high > 1
    line = ranking.table().set_index("method").loc["mine"]
    assert (line["win rate"][:3], line["clear wins, losses"], line["tasks done"]) == ("67%", "4, 1", "5 of 6")
    assert np.isnan(rank(list(compare(logged_from(tasks)).values())[:4]).loss_ratio("mine").low)


@pytest.mark.parametrize("loss", [2.0, np.nan])
def test_loss_against_time_is_drawn_only_where_the_yardstick_gives_ratios(loss, logged_from, tmp_path):
    tasks = {"a": {"mine": [1.0] * 3, "lightgbm": [loss] * 3}, "density": {"mine": [-1.0] * 3, "lightgbm": [-2.0] * 3}}
    ranking = rank(compare(logged_from(tasks)).values())
    paths = add_ranking(Document("results"), ranking, charts.looks(ranking.losses), tmp_path)
    assert (tmp_path / "loss-against-time.pdf" in paths) == np.isfinite(loss)


def test_the_critical_difference_is_the_published_one():
    # Demšar (2006), section 3.2.2: four classifiers on fourteen data sets.
    assert critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)
    assert level_groups(pd.Series([1.0, 1.5, 2.2, 2.4, 5.0]), 1.0) == [(1.0, 1.5), (1.5, 2.4)]
