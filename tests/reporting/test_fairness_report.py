"""`make fairness`: its jobs, its ratios at equal disparity and its report."""

import importlib
import shlex
from dataclasses import replace

import numpy as np
import pytest

from mt_bench.datasets.curves import CURVES
from mt_bench.errors import InputError
from mt_bench.reporting.published import read_scores

OURS, THEIRS = "mt-boosting", "exponentiated-gradient"
NOISE = np.random.default_rng(0).exponential(size=(2, 4000))
NOISE /= NOISE.mean(axis=1, keepdims=True)


@pytest.fixture
def fairness(root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    return importlib.import_module("benchmarks.fairness")


@pytest.fixture
def curves(fairness):
    return importlib.import_module("benchmarks.fairness_curves")


@pytest.fixture
def scores_of(curves, logged_from):
    """From {curve: {method: (disparity, loss) at each bound}}. fairlearn takes 4 seconds, and has noise of its own."""

    def build(points):
        losses = {}
        figures = {}
        for curve, methods in points.items():
            for method, pairs in methods.items():
                for task, (disparity, loss) in zip(CURVES[curve], pairs, strict=False):
                    losses.setdefault(task, {})[method] = loss * NOISE[int(method == THEIRS)]
                    figures[task, method] = {
                        curves.measure_of(curve): disparity,
                        f"train_{curves.measure_of(curve)}": disparity / 2,
                        "train_bounds_missed": float(disparity > 0.6),
                        "fit_cpu_seconds": 4.0 if method == THEIRS else 1.0,
                    }
        logged = logged_from(losses)
        results = [replace(one, metrics=one.metrics | figures[one.job.task, one.job.label]) for one in logged.results]
        return replace(logged, results=results)

    return build


@pytest.fixture
def match(curves, scores_of):
    def build(ours, theirs, unconstrained=()):
        scores = scores_of({"adult-didi": {OURS: ours, THEIRS: theirs, "boosting": unconstrained}})
        found = curves.curves_of(scores)["adult-didi"]
        return curves.Match.of(found[OURS], found[THEIRS], found.get("boosting", ()))

    return build


def test_a_method_that_ignores_the_bound_runs_once_for_each_curve(fairness):
    commands = fairness.commands(["boosting", "threshold-optimizer", "mlp", "mt@a"], ["adult-odds-0.02", "adult-didi"])
    tasks = [shlex.split(command)[3].split(",") for command in commands]
    assert [len(names) for names in tasks] == [1, 1, 1, 3, 1, 1, 3, 3]
    assert set(fairness.commands(["sbr"], ["crime-gedi"])) < set(fairness.COMMANDS)
    with pytest.raises(InputError, match="Unknown task of the fairness suite 'adult'"):
        fairness.commands(None, ["adult"])


def test_the_ratio_is_that_of_the_mean_heights_where_both_curves_are(match):
    found = match([(0.1, 0.16), (0.5, 0.14)], [(0.7, 0.15), (0.3, 0.17)], [(0.9, 0.1)])
    assert (found.low, found.high, found.is_extended, found.time_ratio) == pytest.approx((0.3, 0.5, False, 0.25))
    assert found.value == pytest.approx(0.145 / 0.165)
    error = (NOISE[0] - NOISE[1]).std() / np.sqrt(4000)  # of the ratio's logarithm, by the delta method
    assert np.log(found.ratio.high / found.ratio.low) == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_a_method_gains_nothing_by_stopping_at_other_points_of_the_same_line(match):
    assert match([(0.3, 0.17), (0.6, 0.14)], [(0.1, 0.19), (0.2, 0.18), (0.5, 0.15)]).value == pytest.approx(1)
    apart = match([(0.6, 0.14), (0.7, 0.13)], [(0.1, 0.19), (0.2, 0.18)], [(0.9, 0.11)])
    assert (apart.value, apart.low, apart.is_extended) == pytest.approx((1, 0.6, True))


def test_bounds_that_ran_on_other_folds_make_no_curve(curves, scores_of):
    scores = scores_of({"adult-didi": {OURS: [(0.1, 0.16), (0.5, 0.14)]}})
    scores.results[0] = replace(scores.results[0], job=replace(scores.results[0].job, digest="another"))
    with pytest.raises(InputError, match="different data or folds"):
        curves.curves_of(scores)


@pytest.mark.slow
def test_a_new_method_is_reported_against_the_published_rival(fairness, scores_of, tmp_path):
    factors = {"adult-didi": 0.5, "adult-odds": 1.0, "compas-odds": 2.0}
    fairness.write(scores_of({curve: {THEIRS: [(0.1, 0.2), (0.5, 0.2)]} for curve in factors}), tmp_path)
    fresh = {curve: {OURS: [(0.2, 0.2 * factor), (0.7, 0.2 * factor)]} for curve, factor in factors.items()}
    fairness.write(scores_of(fresh), tmp_path)

    assert len(read_scores(tmp_path).results) == 12
    report = (tmp_path / "README.md").read_text()
    together, development, confirmation = (line for line in report.splitlines() if line.startswith("**At equal"))
    assert "is 1.000 (" in together
    assert together.endswith("over 3 of 11 curves. A fit takes 0.25 times as long.**")
    assert "is 0.707 (" in development
    assert "is 2.000 (" in confirmation
    assert "lower on adult-didi, and clearly higher on compas-odds. On average the difference is unclear" in report
    assert "| adult-didi | 1 of 2 | 2 of 2 |" in report
    assert "| mt-boosting | 0.2 | 0.350 | 0 of 1 | 0.700 | 0.1 |" in report
