"""`make shapes`: its jobs, its ratios and its report."""

import importlib
import shlex
from dataclasses import replace

import numpy as np
import pytest

from mt_bench.errors import InputError
from mt_bench.reporting.comparison import compare
from mt_bench.reporting.published import read_scores

NOISE = np.random.default_rng(0).exponential(size=(3, 4000))


@pytest.fixture
def shapes(root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    return importlib.import_module("benchmarks.shapes")


@pytest.fixture
def twins(shapes):
    return importlib.import_module("benchmarks.twins")


def tasks_by_method(commands):
    words = map(shlex.split, commands)
    return {flags[flags.index("--methods") + 1]: flags[flags.index("--tasks") + 1].split(",") for flags in words}


def test_only_the_blend_runs_on_both_a_task_and_its_twin(shapes):
    methods = {"blend", "lattice", "umnn", "pygam", "mt-adaptive", "sbr", "lightgbm"}
    assert set(tasks_by_method(shapes.COMMANDS)) == methods
    assert tasks_by_method(shapes.commands(["blend", "lightgbm", "sbr"], ["charges", "concrete"])) == {
        "blend": ["concrete-shaped", "charges", "concrete", "charges-directions"],
        "lightgbm": ["concrete", "charges-directions"],
        "sbr": ["concrete-shaped", "charges"],
    }
    with pytest.raises(InputError, match="Unknown task of the shapes suite 'heart'"):
        shapes.commands(None, ["heart"])


def test_the_mean_cost_has_the_interval_of_the_delta_method(twins, logged_from):
    without = NOISE[:2]
    with_shapes = without + np.array([[0.1], [0.5]]) * NOISE[[2, 0]]
    losses = {"computers": with_shapes[0], "computers-directions": without[0]}
    losses |= {"concrete-shaped": with_shapes[1], "concrete": without[1]}
    logged = logged_from({task: {"blend": rows} for task, rows in losses.items()})
    comparisons = compare(twins.with_twins_as_methods(logged))
    mean = twins.Pairing.of("blend (directions)", ["computers", "concrete-shaped", "charges"], comparisons).mean

    expected = np.sqrt(np.prod(with_shapes.mean(axis=1) / without.mean(axis=1)))
    influences = with_shapes / with_shapes.mean(axis=1, keepdims=True) - without / without.mean(axis=1, keepdims=True)
    error = influences.mean(axis=0).std() / np.sqrt(4000)
    assert mean.value == pytest.approx(expected)
    assert np.log(mean.high / mean.low) == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_a_task_is_not_paired_with_a_twin_of_other_folds(twins, logged_from):
    logged = logged_from({"concrete-shaped": {"blend": [1.0]}, "concrete": {"blend": [1.0]}})
    logged.results[0] = replace(logged.results[0], job=replace(logged.results[0].job, digest="another"))
    with pytest.raises(InputError, match="different data or folds"):
        twins.with_twins_as_methods(logged)


def audited(logged):
    """With the figures that a real job logs. A method without a loss has refused its task."""
    figures = {"predict_cpu_seconds": 1.0, "share_proved": 1.0, "share_refuted": 0.0, "pct_violation": 0.0}
    results = [
        replace(result, metrics=result.metrics | figures)
        if result.status == "ok"
        else replace(result, status="skipped", reason="It takes no Edgeworth.")
        for result in logged.results
    ]
    return replace(logged, results=results)


def blend_with_costs(costs):
    twin_names = {"concrete-shaped": "concrete", "diamonds-shaped": "diamonds"}
    losses = {task: {"blend": cost * NOISE[0]} for task, cost in costs.items()}
    return losses | {twin_names.get(task, f"{task}-directions"): {"blend": NOISE[0]} for task in costs}


@pytest.mark.slow
def test_a_new_blend_replaces_its_own_scores_and_is_reported_among_the_published_rivals(shapes, logged_from, tmp_path):
    losses = blend_with_costs({"concrete-shaped": 9, "charges": 9, "diamonds-shaped": 9, "telco": 9})
    losses["concrete-shaped"] |= {"umnn": 8 * NOISE[0], "sbr": 3.99 * NOISE[0].mean() / NOISE[1].mean() * NOISE[1]}
    losses["charges"] |= {"umnn": [np.nan]}
    losses["concrete"] |= {"lightgbm": 2 * NOISE[0]}
    shapes.write(audited(logged_from(losses)), tmp_path)
    fresh = blend_with_costs({"concrete-shaped": 4, "charges": 1, "diamonds-shaped": 50, "telco": 2})
    shapes.write(audited(logged_from(fresh)), tmp_path)

    assert len(read_scores(tmp_path).results) == 12
    report = (tmp_path / "README.md").read_text()
    development, confirmation, together = (line for line in report.splitlines() if "The shapes cost" in line)
    assert development.startswith("**The shapes cost 2.000")
    assert development.endswith("over 2 of 6 tasks, and 4.000 at worst, on concrete-shaped.**")
    assert "over 1 of 4 tasks, and 2.000 at worst, on telco" in confirmation
    assert together.startswith("**The shapes cost 2.000")  # so the false shape is left out

    rows = [line.strip("| ").split(" | ") for line in report.split("## A false shape")[0].splitlines()]
    rivals = {row[0]: (round(float(row[2].split()[0]), 2), row[3]) for row in rows if "1 of 6" in row}
    assert rivals == {"umnn": (0.5, "lower"), "sbr": (1.0, "unclear"), "lightgbm (directions)": (2.0, "higher")}
    assert ["charges", "not run", "skipped", "not run"] in rows
    assert "Skipped: charges with umnn. It takes no Edgeworth." in report
