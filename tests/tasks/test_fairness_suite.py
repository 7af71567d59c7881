import pytest

from mt_bench.bench.profiles import build_estimator, default_methods, parameters_for
from mt_bench.cli import main
from mt_bench.datasets.catalogue import expand, find_task
from mt_bench.datasets.curves import BOUNDS, CURVES

# Rows, and columns with any hidden one.
SIZES = {
    "adult": (30_162, 12),
    "simucredit": (20_000, 8),
    "crime": (1994, 102),
    "compas": (6172, 13),
    "default": (30_000, 23),
}


def test_a_curves_tasks_differ_in_their_bound_alone():
    assert expand(["fairness"]) == [task for curve in CURVES for task in expand([curve])]
    for curve, names in CURVES.items():
        tasks = list(map(find_task, names))
        fairness = [task.constraints[-1] for task in tasks]
        assert tuple(getattr(one, "gap", None) or one.ratio for one in fairness) == BOUNDS[curve]
        assert len({(task.load, task.roles, task.metric, *map(str, task.constraints)) for task in tasks}) == 1


def test_by_default_a_method_that_ignores_the_bound_runs_at_the_first_alone():
    for curve, once in (("adult-didi", {"boosting"}), ("adult-odds", {"boosting", "threshold-optimizer"})):
        first, *others = (set(default_methods(find_task(task), "standard")) for task in CURVES[curve])
        assert [first - methods for methods in others] == [once, once]


def test_moving_targets_and_fairlearn_get_the_same_learner():
    task = find_task("adult-odds-0.02")
    for method in ("mt-boosting", "exponentiated-gradient", "threshold-optimizer"):
        parameters = parameters_for(task, 20_000, method, "standard", {})
        assert build_estimator(task, method, parameters, 0).estimator == "boosting"


def test_the_list_has_one_name_for_a_curve(capsys):
    assert main(["list"]) == 0
    words = capsys.readouterr().out.replace(",", " ").split()
    assert [word for word in words if word.startswith("compas-odds")] == ["compas-odds"]


@pytest.mark.slow
@pytest.mark.parametrize("curve", ["adult-didi", "simucredit-didi", "crime-gedi", "compas-odds", "default-gedi"])
def test_a_curve_has_the_table_that_the_manual_describes(curve, task_data):
    task, split = task_data(CURVES[curve][0])
    assert split.X.shape == SIZES[curve.partition("-")[0]]
    (protected,) = task.constraints[-1].features
    assert (protected not in task.roles.inputs(split.X)) == curve.startswith("simucredit")
