"""The code of docs/extending.md works."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from mt_bench import MovingTargetsRegressor, audit
from mt_bench.constraints import Decreasing


@pytest.fixture
def page(root):
    names = {"__name__": "builtins"}
    for block in re.findall(r"(?s)```python\n(.*?)```", (root / "docs/extending.md").read_text()):
        exec(block, names)
    return names


def test_the_method_obeys_its_constraint_on_the_task(page):
    (task,) = page["TASKS"]
    split = task.load()
    model = page["SignedRegressor"](constraints=task.constraints).fit(split.X_train, split.y_train)
    line = np.polynomial.Polynomial.fit(split.X_train["x"], split.y_train, 1)
    np.testing.assert_allclose(model.predict(split.X_test), line(split.X_test["x"]), atol=1e-4)
    against = page["SignedClassifier"](constraints=[Decreasing("x")]).fit(split.X_train, split.y_train > 0.5)
    assert np.ptp(against.predict_proba(split.X_test)[:, 1]) < 1e-6


def test_the_constraint_is_audited_and_enforced(page):
    symmetric, X = [page["Symmetric"]("x")], pd.DataFrame({"x": np.linspace(-1, 1, 100)})
    y, learner = X["x"] ** 2 + X["x"], HistGradientBoostingRegressor(max_iter=30, min_samples_leaf=2)
    before = audit(lambda rows: rows["x"] ** 2 + rows["x"], X, symmetric)["avg_violation"][0]
    assert before == pytest.approx(X["x"].abs().mean())
    model = MovingTargetsRegressor(estimator=learner, constraints=symmetric, n_iter=2).fit(X, y)
    assert audit(model, X)["avg_violation"][0] < before / 5
