"""A user's classes, written as the manual of 75ea007 shows. The pickles in models/ name this module."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import Ridge

from mt_bench import TreesRegressor
from mt_bench.constraints import Increasing, ShapeConstraint, Stencil
from mt_bench.methods import Regressor
from mt_bench.objectives import SquaredError


class Mine(Ridge):
    """A plug-in."""


class LineRegressor(Regressor):
    """A method that predicts in a way of its own, and so is pickled whole."""

    support = {Increasing: "encouraged"}  # noqa: RUF012

    def __init__(self, *, constraints=None):
        self.constraints = constraints

    def _fit(self, data, rng, report):
        self.line_ = np.polyfit(data.rows[:, 0], data.targets[:, 0], 1)

    def _scores(self, rows):
        return np.polyval(self.line_, rows[:, :1])


@dataclass(frozen=True)
class DoublingHelps(ShapeConstraint):
    feature: str

    @property
    def features(self):
        return (self.feature,)

    def compile(self, anchors, schema, sampling):
        position = schema.position(self.feature)
        values = {position: anchors[:, [position]] * [1, 2]}
        slots, active = np.zeros(len(anchors), int), np.ones((len(anchors), 1), bool)
        return [Stencil(values, slots, np.array([[0, 1]]), np.array([[1.0, -1.0]]), active)]


@dataclass(frozen=True)
class SquaredLogError(SquaredError):
    @classmethod
    def fit(cls, labels, weights):
        return super().fit(np.log(labels), weights)

    def targets(self, labels):
        return super().targets(np.log(labels))

    def labels(self, targets):
        return np.exp(super().labels(targets))


class LogTrees(TreesRegressor):
    objective_kind = SquaredLogError
