"""A plug-in whose `fit` takes `protected`."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin

from mt_bench.bench.evaluation import Part
from mt_bench.constraints import DIDI, GeDI, Increasing
from mt_bench.datasets.task import Roles, Task
from mt_bench.errors import UnsupportedError
from mt_bench.estimators.plugins import plugin_method

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


class Groups(RegressorMixin, BaseEstimator):
    def fit(self, X, y, protected):
        self.given_ = X, y, protected
        return self

    def predict(self, X):
        return np.zeros(len(X))


class GroupsAndBounds(Groups):
    def __init__(self, constraints=None):
        self.constraints = constraints


class BoundsAlone(GroupsAndBounds):
    def fit(self, X, y):
        return self


def fitted(kind, table, constraints, **roles):
    """As a job would fit it."""
    task = Task("own", "regression", "", None, constraints, roles=Roles(**roles))
    model = plugin_method("Own", [kind], "own.py:Own").build(task.problem, constraints, {}, 0)
    rows = Part(table.drop(columns="y"), table.y, task.roles)
    return model.fit(rows.X, rows.y, **task.fit_arguments(model, rows.table)).estimator_


@pytest.mark.parametrize("kind", [Groups, GroupsAndBounds])
@pytest.mark.parametrize("hidden", [(), ("group",)])
def test_it_gets_the_users_values_of_the_labelled_rows_whether_the_model_sees_them_or_not(kind, hidden, table):
    table.loc[::7, "y"] = np.nan
    constraints = (Increasing("x"), DIDI("group"), GeDI("x"))
    plugin = fitted(kind, table, constraints, protected=hidden)
    X, _, protected = plugin.given_
    assert protected.to_dict("list") == table.dropna()[["group", "x"]].to_dict("list")
    assert any(name.startswith("group") for name in X) == (not hidden)
    assert len(getattr(plugin, "constraints", constraints)) == 3


def test_rows_that_are_resampled_for_their_weights_keep_their_groups(table):
    _, y, protected = fitted(Groups, table.assign(w=table.x), (DIDI("group"), GeDI("x")), weight="w").given_
    assert protected["x"].mean() > 0.6
    np.testing.assert_allclose(y, np.sin(3 * protected["x"]) + (protected["group"] == "a"), atol=1e-3)


def test_with_no_fairness_constraint_it_gets_no_column(table):
    assert fitted(Groups, table, (Increasing("x"),)).given_[2].shape == (200, 0)


def test_one_that_takes_the_bound_but_not_the_hidden_column_is_refused(table):
    with pytest.raises(UnsupportedError, match="Give its fit an argument `protected`"):
        fitted(BoundsAlone, table, (DIDI("group"),), protected=("group",))
