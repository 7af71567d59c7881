import importlib
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mt_bench.methods
from mt_bench import load_model
from mt_bench._utils import user_code
from mt_bench.cli import main
from mt_bench.constraints import Increasing
from mt_bench.reporting.tables import support_table

ONE_FILE = """
from sklearn.ensemble import HistGradientBoostingRegressor

from mt_bench.methods import Dimension, Method

METHOD = Method(
    "few-stumps",
    "Boosted stumps",
    regressor=HistGradientBoostingRegressor,
    defaults={"max_depth": 1, "max_iter": 5},
    space=lambda situation, default: [Dimension("learning_rate", low=0.05, high=1.0)],
)
"""

TOLD = """
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin


class Told(RegressorMixin, BaseEstimator):
    def __init__(self, constraints=None):
        self.constraints = constraints

    def fit(self, X, y):
        self.seen_ = [str(constraint) for constraint in self.constraints], list(X.columns)
        return self

    def predict(self, X):
        return np.zeros(len(X))
"""

FIT = ["fit", "table.csv", "--target=y", "--increasing=x", "--model=model.mtb"]


def results():
    return pd.read_csv("results/results.csv").set_index("method")


def test_one_new_file_is_a_built_in_method_everywhere(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "more"
    folder.mkdir()
    (folder / "few_stumps.py").write_text(ONE_FILE)
    monkeypatch.setattr(mt_bench.methods, "__path__", [*mt_bench.methods.__path__, str(folder)])
    monkeypatch.setitem(sys.modules, "mt_bench.methods.few_stumps", None)  # so that it is forgotten afterwards
    del sys.modules["mt_bench.methods.few_stumps"]

    assert main(["list"]) == 0
    assert re.search(r"few-stumps .*Boosted stumps", capsys.readouterr().out)
    assert "few-stumps" in support_table().to_string()
    assert main(["run", "--tasks=synthetic", "--methods=few-stumps,constant"]) == 0
    assert results().test_mse["few-stumps"] < results().test_mse["constant"]
    assert "few-stumps" in Path("results/report.html").read_text()
    assert main(["tune", "--tasks=synthetic", "--methods=few-stumps", "--trials=3", "--folds=1"]) == 0
    assert "learning_rate" in Path("results/tuning/best-settings.yaml").read_text()


def test_a_class_in_a_file_agrees_with_the_same_model_from_a_package_and_has_variants():
    methods = "--methods=mine.py:Mine,mine.py:Mine@stiff,sklearn.linear_model:Ridge"
    assert main(["run", "--tasks=synthetic", methods, "--set", "Mine@stiff.alpha=1e9"]) == 0
    found = results()
    assert found.test_mse["Mine"] == pytest.approx(found.test_mse["Ridge"])
    assert found.train_r2["Mine@stiff"] == pytest.approx(0, abs=1e-5)


def test_a_class_that_takes_monotonic_cst_gets_the_directions(table):
    assert main([*FIT, "--method=sklearn.ensemble:HistGradientBoostingRegressor"]) == 0
    along = load_model("model.mtb", allow_pickle=True).predict(pd.DataFrame({"x": np.linspace(0, 1, 50), "group": "a"}))
    assert (np.diff(along) >= 0).all()
    assert along[-1] > along[0]


def test_a_class_that_takes_constraints_gets_them_with_the_columns_that_they_name(table):
    Path("told.py").write_text(TOLD)
    constraints, columns = mt_bench.fit(table, "y", increasing="x", method="told.py:Told").model.estimator_.seen_
    assert constraints == [str(Increasing("x"))]
    assert "x" in columns


def test_a_saved_plug_in_says_that_it_is_a_pickle_and_works_without_its_file(table, capsys):
    assert main([*FIT, "--method=mine.py:Mine"]) == 0
    assert "pickle" in capsys.readouterr().out
    Path("mine.py").unlink()
    assert main(["predict", "model.mtb", "table.csv", "--output=out.csv", "--pickle"]) == 0
    assert np.corrcoef(pd.read_csv("out.csv").iloc[:, -1], table.y)[0, 1] > 0.7
    assert main(["predict", "model.mtb", "table.csv"]) == 2


def test_moving_targets_takes_any_learner_with_its_parameters(table):
    settings = ["mt.estimator=sklearn.svm:SVR", "mt.estimator__C=7", "mt.n_iter=1"]
    assert main([*FIT, "--method=mt", "--set", *settings]) == 0
    assert load_model("model.mtb", allow_pickle=True).estimator.C == 7


def test_an_installed_package_offers_a_method_and_tasks(tmp_path, monkeypatch, request, capsys):
    record = tmp_path / "site" / "offer-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: offer\nVersion: 1\n")
    (record / "entry_points.txt").write_text(
        "[mt_bench.methods]\nridged = offered_method:Mine\n[mt_bench.tasks]\ndoses = offered_tasks\n"
    )
    Path("mine.py").rename(record.parent / "offered_method.py")
    Path("dosing.py").rename(record.parent / "offered_tasks.py")
    monkeypatch.syspath_prepend(record.parent)
    importlib.invalidate_caches()
    user_code.installed.cache_clear()
    request.addfinalizer(user_code.installed.cache_clear)

    assert main(["list"]) == 0
    assert re.search("(?s)ridged.*dosing", capsys.readouterr().out)
    assert main(["run", "--tasks=dosing", "--methods=ridged", "--set", "ridged.alpha=1e-9"]) == 0
    assert results().test_r2["ridged"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("class Mine(:", "SyntaxError"),
        ("\nimport no_such_package", "line 2.*no_such_package"),
        ("raise SystemExit(0)", "SystemExit"),
        ("Mine = 3", "not a class"),
        ("class Mine: pass", "no fit method"),
        ("from sklearn.linear_model import Ridge", "Ridge"),
        ("from sklearn.svm import SVR\nclass Mine(SVR): search_space = {'Z': [1]}", "search_space.*Z"),
    ],
)
def test_a_broken_plug_in_gives_one_message_with_its_file_and_the_cause(source, cause, capsys):
    Path("broken.py").write_text(source)
    assert main(["run", "--tasks=synthetic", "--methods=broken.py:Mine"]) == 2
    (message,) = capsys.readouterr().err.strip().splitlines()
    assert "broken.py" in message
    assert re.search(cause, message)


def test_a_plug_in_that_fails_to_fit_stops_no_other_job():
    Path("mine.py").write_text(Path("mine.py").read_text().replace("centred = X - X", "centred = 1 / 0 - X"))
    assert main(["run", "--tasks=synthetic", "--methods=mine.py:Mine,constant"]) == 1
    assert results().status.to_dict() == {"Mine": "failed", "constant": "ok"}
    assert re.search(r"mine\.py .*line 16.*ZeroDivisionError", results().reason["Mine"])


@pytest.mark.parametrize(("old", "new"), [("TASKS", "OTHERS"), ("3 * dose", "1 / 0"), ("return Split", "Split")])
def test_a_broken_task_module_gives_one_message(old, new, capsys):
    Path("dosing.py").write_text(Path("dosing.py").read_text().replace(old, new))
    assert main(["run", "--tasks=dosing.py", "--methods=constant"]) == 2
    (message,) = capsys.readouterr().err.strip().splitlines()
    assert "dosing.py" in message


def test_a_settings_file_never_runs_code(capsys):
    Path("trap.py").write_text("open('ran', 'w')")
    entry = "{task: synthetic, method: mt, parameters: {estimator: 'trap.py:Trap'}}"
    Path("settings.yaml").write_text(f"format: 1\nsettings: [{entry}]\n")
    assert main(["run", "--tasks=synthetic", "--methods=mt", "--set", "settings.yaml"]) == 2
    assert "trap.py" in capsys.readouterr().err
    assert not Path("ran").exists()
