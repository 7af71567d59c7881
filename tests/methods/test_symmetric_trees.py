from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from mt_bench import SymmetricTreesRegressor, load_model, save_model
from mt_bench.constraints import Increasing
from mt_bench.methods.symmetric_trees.binning import Feature, binning_of
from mt_bench.methods.symmetric_trees.merging import mean_of_trees
from mt_bench.models.plain_data import nested_values
from mt_bench.models.symmetric import N_BINS, SymmetricTrees
from mt_bench.training.numba.leaf_order import monotone_leaves


@pytest.mark.parametrize("seed", range(6))
def test_leaves_become_exactly_monotone_and_nearly_the_closest_that_are(seed):
    rng = np.random.default_rng(seed)
    values, weights, signs = rng.normal(size=16), rng.lognormal(size=16), np.array([1, 0, -1, rng.integers(-1, 2)])
    pairs = [(leaf, leaf | 1 << level, signs[level]) for leaf in range(16) for level in range(4)]
    best = cp.Variable(16)
    problem = cp.Problem(
        cp.Minimize(weights @ (best - values) ** 2), [s * (best[b] - best[a]) >= 0 for a, b, s in pairs]
    )
    problem.solve()
    found = values.copy()
    monotone_leaves(found, weights, signs)
    assert min(sign * (found[high] - found[low]) for low, high, sign in pairs) >= 0
    assert weights @ (found - values) ** 2 == pytest.approx(problem.value, rel=0.01)


def test_predictions_and_the_check_agree_with_brute_force():
    rng, edges = np.random.default_rng(0), np.pad([0.5, 1.5, 2.5], (0, N_BINS - 3), constant_values=np.inf)
    binning, signs = binning_of([Feature(column, False, edges, 1) for column in range(3)]), np.array([1, -1, 0])
    grid, verdicts = np.array(list(product(range(4), repeat=3)), float), []
    for _ in range(60):
        features, thresholds, values = rng.permutation(3)[:2], rng.integers(3, size=2), rng.normal(size=4).astype("f")
        tree = SymmetricTrees(binning, features[None], thresholds[None], values[None], 2.0)
        scores = tree.predict(grid)[:, 0]
        np.testing.assert_allclose(scores, 2.0 + values[(grid[:, features] > thresholds) @ [1, 2]].astype(float))
        cube = scores.reshape(4, 4, 4)
        verdicts.append((np.diff(cube, axis=0) < 0).any() or (np.diff(cube, axis=1) > 0).any())
        assert tree.breaks(signs).tolist() == verdicts[-1:]
    assert 0 < sum(verdicts) < 60


def test_the_scores_kept_in_training_are_those_of_the_saved_trees():
    """With so few rows, one fold holds all of them, so the held-out loss is the training loss."""
    X, y = np.arange(18.0).reshape(9, 2) % 7, np.array([1.0, 5, 2, 8, 3, 3, 9, 0, 4])
    model = SymmetricTreesRegressor(constraints=[Increasing(0)], max_trees=60, random_state=0).fit(X, y)
    lowest = min(record["held_out_loss"] for record in model.history_)
    assert np.mean((model.predict(X) - y) ** 2) / y.var() == pytest.approx(lowest, rel=1e-3)  # half precision


def test_many_categories_are_told_apart_and_an_unseen_one_is_average():
    rng = np.random.default_rng(0)
    effects, shops = rng.normal(size=60), rng.integers(60, size=3000)
    X = pd.DataFrame({"shop": [f"s{shop}" for shop in shops]})
    model = SymmetricTreesRegressor(random_state=0).fit(X, effects[shops] + rng.normal(0, 0.5, 3000))
    *known, unseen = model.predict(pd.DataFrame({"shop": [f"s{shop}" for shop in range(61)]}))
    assert np.std(known - effects) < 0.15
    assert abs(unseen - effects.mean()) < 0.4


def test_the_merged_trees_give_the_mean_of_the_folds_and_keep_only_the_features_in_use():
    rng = np.random.default_rng(0)
    edges = np.pad([-1.0, 0.0, 1.0], (0, N_BINS - 3), constant_values=np.inf)
    shared = [Feature(column, False, edges, 1) for column in range(3)]
    members = []
    for baseline in range(3):
        own_ranks = Feature(3, True, rng.integers(4, size=N_BINS).astype(float), 2)
        features = rng.choice([0, 2, 3], size=(20, 3))
        values = rng.normal(size=(20, 8)).astype(np.float32)
        binning = binning_of([*shared, own_ranks])
        members.append(SymmetricTrees(binning, features, rng.integers(3, size=(20, 3)), values, baseline))
    inputs = np.column_stack([rng.normal(size=(200, 3)), rng.integers(9, size=200)])
    inputs[rng.random(inputs.shape) < 0.1] = np.nan

    merged = mean_of_trees(members)
    expected = np.mean([member.predict(inputs) for member in members], axis=0)
    np.testing.assert_allclose(merged.predict(inputs), expected, atol=0.005)
    assert sorted(merged.binning.sources) == [0, 2, 3, 3, 3]


def test_merging_forgets_the_edges_that_no_tree_splits_at():
    edges = np.pad(np.arange(10.0), (0, N_BINS - 10), constant_values=np.inf)
    binning = binning_of([Feature(0, False, edges, gap_bin=5)])
    values = np.array([[0, 1], [0, 2], [0, 4]], np.float32)
    trees = SymmetricTrees(binning, np.zeros((3, 1), int), np.array([[2], [7], [N_BINS - 1]]), values, 0.0)
    merged = mean_of_trees([trees])
    assert np.unique(merged.binning.tables).tolist() == [2, 7, np.inf]
    inputs = np.array([-np.inf, 2, 2.01, 7, 7.01, 1e300, np.nan])[:, None]
    assert merged.predict(inputs)[:, 0].tolist() == [0, 0, 1, 1, 3, 3, 1]


def test_a_wide_table_of_few_values_gives_a_small_file_with_the_same_predictions(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(4, size=(400, 150)).astype(float))
    model = SymmetricTreesRegressor(max_trees=100, random_state=0).fit(X, X.sum(axis=1))
    save_model(model, tmp_path / "model.mtb")
    loaded = load_model(tmp_path / "model.mtb")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    (trees,) = (part for part in nested_values(loaded.model_) if type(part) is SymmetricTrees)
    assert len(trees.binning.sources) > 128  # whose numbers would overflow a signed byte
    assert (tmp_path / "model.mtb").stat().st_size < trees.binning.tables.nbytes / 2
