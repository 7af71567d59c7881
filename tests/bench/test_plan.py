import pytest

from mt_bench.bench import profiles
from mt_bench.bench.plan import check, make_plan
from mt_bench.bench.settings import Settings
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import Split
from mt_bench.errors import InputError
from mt_bench.estimators.registry import all_methods


def can_do(method, task):
    """From the method's record and its line of the support table, without building it."""
    if (
        getattr(method, {"regression": "regressor", "classification": "classifier"}.get(task.problem, "density"))
        is None
    ):
        return False
    if task.objective and method.name in ("lattice", "umnn", "ebm", "pygam"):
        return False
    if method.name in ("exponentiated-gradient", "threshold-optimizer") and task.main_metric != "accuracy":
        return False
    if method.name == "threshold-optimizer" and task.roles.protected:
        return False
    return not method.constrained or all(method.support_for(type(c)) != "unsupported" for c in task.constraints)


WIDEST = ("blog", "blog-fixed", "crime", "dota2")
ONE_OF_THE_CURVES = "compas-odds-0.02"
FURTHER = {*WIDEST, *catalogue.expand(["fairness"])} - {ONE_OF_THE_CURVES}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.thorough] * (name in FURTHER)) for name in catalogue.built_in_tasks()],
)
def test_every_profile_gives_every_method_valid_parameters_and_only_those_that_cannot_refuse(name, task_data):
    task, split = task_data(name)
    few = Split(split.X_train[:500], split.y_train[:500], split.X_test, split.y_test)
    expected = {method.name for method in all_methods().values() if not can_do(method, task)}
    if name == "heloc" or name == "ames":  # too many constrained features for a grid
        expected.add("mt-guaranteed")
    if name == "adult":  # among so few rows, one race has a single class
        expected.add("threshold-optimizer")
    for profile in profiles.PROFILES:
        parameters = {m: profiles.parameters_for(task, len(split.X_train), m, profile, {}) for m in all_methods()}
        assert {method for method, given in parameters.items() if check(task, few, method, given)} == expected


def planned(methods, *settings, profile="quick"):
    jobs = make_plan(["synthetic"], methods, profile, 1, 0, Settings.parse(settings, methods)).jobs
    return {job.label: job.parameters for job in jobs}


def test_a_named_variant_has_its_methods_settings_under_its_own():
    found = planned(["mt", "mt@gentle"], "mt@gentle.alpha=0.1", "mt.alpha=3", "mt.n_iter=2")
    assert [(given["alpha"], given["n_iter"]) for given in found.values()] == [(3, 2), (0.1, 2)]
    assert list(planned(["mt", "mt@gentle"], profile="thesis")) == ["mt-0.01", "mt-0.1", "mt-1.0", "mt@gentle"]


@pytest.mark.parametrize(
    ("methods", "settings", "message"),
    [
        (["mt"], ["mt@gentle.alpha=0.1"], "mt@gentle is not being run"),
        (["mt@"], [], "variant's name"),
        (["mt@a b"], [], "variant's name"),
        (["mtt@a"], [], "Did you mean 'mt'"),
        (["mt"], ["mt.estimator__max_depth=3"], "none is named"),
        (["mt"], ["mt.estimator=sklearn.svm:SVR", "mt.estimator__gama=3"], "Did you mean 'gamma'"),
        (["mt"], ["mt.estimator=sklearn.svm:SRV"], "Did you mean 'SVR'"),
        (["mt"], ["mt.estimator=os:system"], "is not a class"),
        (["mt"], ["mt.estimator=absent_package:Model"], "absent_package cannot be imported"),
        (["trees"], ["trees.estimator__max_depth=3"], "Unknown parameter of trees"),
    ],
)
def test_a_bad_variant_or_learner_is_refused_by_the_plan(methods, settings, message):
    with pytest.raises(InputError, match=message):
        planned(methods, *settings)


def test_moving_targets_takes_any_learner_with_its_own_parameters():
    task = catalogue.find_task("synthetic")
    for learner, kind in (("sklearn.tree:DecisionTree", "DecisionTreeRegressor"), ("forest", "RandomForestRegressor")):
        given = planned(["mt"], f"mt.estimator={learner}", "mt.estimator__max_depth=3")["mt"]
        built = profiles.build_estimator(task, "mt", given, 0).estimator
        assert (type(built).__name__, built.max_depth) == (kind, 3)


def test_a_settings_file_runs_no_code_that_the_command_line_does_not_name(tmp_path):
    (tmp_path / "trap.py").write_text("open('sprung', 'w').close()\nfrom sklearn.svm import SVR\n")
    learner = f"{tmp_path / 'trap.py'}:SVR"
    Settings([("synthetic", learner, {"C": 2}), ("synthetic", "trees", {"max_iter": 3})]).save(tmp_path / "a.yaml")
    assert planned(["trees"], "a.yaml") == {"trees": {"max_iter": 3}}
    Settings([("synthetic", "mt", {"estimator": learner})]).save(tmp_path / "b.yaml")
    with pytest.raises(InputError, match="never runs code"):
        planned(["mt"], "b.yaml")
    assert not (tmp_path / "sprung").exists()
    assert planned(["mt"], "b.yaml", "mt.estimator=trap.py:SVR")["mt"]["estimator"] == learner


def test_settings_survive_a_file_and_later_ones_win(tmp_path):
    Settings([("synthetic", "mt", {"alpha": 1e-5, "hidden": [8, 8], "beta": None})]).save(tmp_path / "best.yaml")
    settings = Settings.parse([str(tmp_path / "best.yaml"), "mt.beta=1e-3", "mt-0.1.n_iter=3"])
    assert settings.overrides("synthetic", "mt") == {"alpha": 1e-5, "hidden": [8, 8], "beta": 0.001}
    assert settings.overrides("cars-full", "mt", "mt-0.1") == {"beta": 0.001, "n_iter": 3}
