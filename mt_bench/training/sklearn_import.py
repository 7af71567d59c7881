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
        forest = forest_trees(learner)
        return Shares(forest) if is_classifier(learner) else forest
    function = _linear_model(learner) if hasattr(learner, "coef_") else boosted_trees(learner)
    if is_classifier(learner):
        return Shares(function, log_loss_for(len(learner.classes_)))
    return function


def _linear_model(learner: Any) -> Model:
    """As a network with no hidden layer, whose activation is never used."""
    weights = [np.atleast_2d(learner.coef_).T, np.atleast_1d(learner.intercept_)]
    return Networks((("relu", weights),))


def boosted_trees(booster: Any) -> Trees:
    """The raw scores of a histogram booster that was fitted on numbers. It has no public view of its trees."""
    outputs = []
    trees = []
    for predictors in booster._predictors:
        for output, predictor in enumerate(predictors):
            outputs.append(output)
            trees.append(predictor.nodes)
    nodes = np.concatenate(trees)
    roots, children = renumber_nodes([np.column_stack([tree["left"], tree["right"]]) for tree in trees])
    return Trees(
        n_inputs=booster.n_features_in_,
        roots=roots,
        first_outputs=np.array(outputs, np.int32),
        features=np.where(nodes["is_leaf"], -1, nodes["feature_idx"]).astype(np.int32),
        thresholds=nodes["num_threshold"].copy(),
        children=children,
        gaps_go_left=nodes["missing_go_to_left"].astype(bool),
        values=nodes["value"][:, None].copy(),
        baseline=booster._baseline_prediction.ravel(),
    )


def forest_trees(forest: Any) -> Trees:
    """The mean of a forest's trees: its predictions, or its classes' probabilities."""
    trees = [member.tree_ for member in forest.estimators_]
    roots, children = renumber_nodes([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    values = np.concatenate([tree.value.reshape(tree.node_count, -1) for tree in trees])
    return Trees(
        n_inputs=forest.n_features_in_,
        roots=roots,
        first_outputs=np.zeros(len(trees), np.int32),
        features=np.concatenate([tree.feature for tree in trees]).clip(-1).astype(np.int32),
        thresholds=np.concatenate([tree.threshold for tree in trees]),
        children=children,
        gaps_go_left=np.concatenate([tree.missing_go_to_left for tree in trees]).astype(bool),
        values=values,
        baseline=np.zeros(values.shape[1]),
        divisor=float(len(trees)),
        rounds_inputs=True,
    )


def renumber_nodes(children_by_tree: Sequence[Array]) -> tuple[Array, Array]:
    """The roots and the children, once all trees' nodes are numbered through."""
    sizes = [len(children) for children in children_by_tree]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.concatenate(children_by_tree) + np.repeat(roots, sizes)[:, None]
    return roots.astype(np.int32), children.astype(np.int32)
