import numpy as np

from mt_bench import ConstantRegressor
from mt_bench.objectives import SquaredError
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem

ROWS = np.arange(24.0).reshape(12, 2)
WEIGHTS = np.arange(1.0, 13.0)


def problem_with(targets):
    schema = ConstantRegressor().fit(ROWS, ROWS[:, 0]).schema_
    data = TrainingData(ROWS, targets[:, None], WEIGHTS, SquaredError(0.0, 1.0))
    return FoldProblem.of(data, schema, [], None, 3, np.random.default_rng(0), ComputeBudget())


def test_rows_that_all_have_labels_are_not_copied():
    problem = problem_with(np.ones(12))
    assert np.shares_memory(problem.data.rows, ROWS)
    np.testing.assert_allclose(problem.data.weights, WEIGHTS / 6.5)


def test_a_row_without_a_label_is_left_out():
    problem = problem_with(np.append(np.ones(11), np.nan))
    np.testing.assert_array_equal(problem.data.rows, ROWS[:11])
    np.testing.assert_allclose(problem.data.weights, WEIGHTS[:11] / 6)
