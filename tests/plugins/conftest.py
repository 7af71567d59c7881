from pathlib import Path

import numpy as np
import pandas as pd
import pytest

MINE = """
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin


class Mine(RegressorMixin, BaseEstimator):
    "Ridge regression by the normal equations."

    search_space = {"alpha": (0.01, 100.0)}

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(self, X, y):
        X, y = np.asarray(X), np.asarray(y)
        centred = X - X.mean(axis=0)
        self.slopes_ = np.linalg.solve(centred.T @ centred + self.alpha * np.eye(X.shape[1]), centred.T @ y)
        self.level_ = y.mean() - X.mean(axis=0) @ self.slopes_
        return self

    def predict(self, X):
        return np.asarray(X) @ self.slopes_ + self.level_
"""

OWN_TASK = """
import numpy as np
import pandas as pd

from mt_bench.constraints import Increasing
from mt_bench.datasets.task import Split, Task


def load():
    dose = np.random.default_rng(0).random(100)
    return Split.at_random(pd.DataFrame({"dose": dose, "effect": 3 * dose}), "effect", stratify=False)


TASKS = [Task("dosing", "regression", "A straight line", load, (Increasing("dose"),))]
"""


@pytest.fixture(autouse=True)
def plugin_files(scratch_folder, empty_store):
    Path("mine.py").write_text(MINE)
    Path("dosing.py").write_text(OWN_TASK)


@pytest.fixture
def table():
    """Also written to table.csv. The target falls where x is large."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(200).round(3), "group": rng.choice(["a", "b"], 200)})
    rows["y"] = (np.sin(3 * rows.x) + (rows.group == "a")).round(3)
    rows.to_csv("table.csv", index=False)
    return rows
