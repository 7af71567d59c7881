"""Copying scikit-learn's fitted models into arrays of our own, which no later version of it can change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Constant, Model
from mt_bench.models.dense import Networks
from mt_bench.models.learner import Shares
from mt_bench.models.trees import Trees
from mt_bench.objectives.log_loss import log_loss_for


def copy_of(learner: Any) -> Model | Shares:
    """A linear model, a random forest, a histogram booster, or the stand-in for a classifier that saw one class."""
    if len(getattr(learner, "classes_", ())) == 1:
        return Shares(Constant(np.ones(1)))
    if hasattr(learner, "estimators_"):
        return Shares(forest_trees(learner)) if is_classifier(learner) else forest_trees(learner)
    function: Model
    if hasattr(learner, "coef_"):  # a network with no hidden layer
        function = Networks((("relu", [np.atleast_2d(learner.coef_).T, np.atleast_1d(learner.intercept_)]),))
    else:
        function = boosted_trees(learner)
    return Shares(function, log_loss_for(len(learner.classes_))) if is_classifier(learner) else function


def boosted_trees(booster: Any) -> Trees:
    """The raw scores of a histogram booster that was fitted on numbers. It has no public view of its trees."""
    trees = [(output, tree.nodes) for step in booster._predictors for output, tree in enumerate(step)]
    nodes = np.concatenate([own for _, own in trees])
    roots, children = joined([np.column_stack([own["left"], own["right"]]) for _, own in trees])
    return Trees(
        booster.n_features_in_,
        roots,
        np.array([output for output, _ in trees], np.int32),
        np.where(nodes["is_leaf"], -1, nodes["feature_idx"]).astype(np.int32),
        nodes["num_threshold"].copy(),
        children,
        nodes["missing_go_to_left"].astype(bool),
        nodes["value"][:, None].copy(),
        booster._baseline_prediction.ravel(),
    )


def forest_trees(forest: Any) -> Trees:
    trees = [member.tree_ for member in forest.estimators_]
    roots, children = joined([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    values = np.concatenate([tree.value.reshape(tree.node_count, -1) for tree in trees])
    return Trees(
        forest.n_features_in_,
        roots,
        np.zeros(len(trees), np.int32),
        np.concatenate([tree.feature for tree in trees]).clip(-1).astype(np.int32),
        np.concatenate([tree.threshold for tree in trees]),
        children,
        np.concatenate([tree.missing_go_to_left for tree in trees]).astype(bool),
        values,
        np.zeros(values.shape[1]),
        divisor=float(len(trees)),
        rounds_inputs=True,
    )


def joined(children: Sequence[Array]) -> tuple[Array, Array]:
    """The roots and the children, once all trees' nodes are numbered through."""
    sizes = [len(own) for own in children]
    roots = np.cumsum([0, *sizes[:-1]])
    return roots.astype(np.int32), (np.concatenate(children) + np.repeat(roots, sizes)[:, None]).astype(np.int32)
