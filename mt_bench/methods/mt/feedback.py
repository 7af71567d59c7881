"""Making the learner's predictions meet the population bounds and the rules, where the thesis asks only the targets to.

A learner follows its targets only in part. So the master step puts the constraints on a forecast of what it will do:

    next predictions = predictions + gain · (targets - holding targets)

The holding targets would leave the learner where it is. The gain is measured from the learner's earlier steps.
"""

from dataclasses import dataclass, replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import PopulationConstraint
from mt_bench.constraints.base import Totals
from mt_bench.methods.mt.master_setup import AugmentedData
from mt_bench.training.master.problem import FeasibleSet

_MEMORY = 0.5  # the weight that the earlier steps keep in the estimate of a gain
_LARGEST_CHANGE_OF_GAIN = 3.0  # in one step
_GAIN_RANGE = (1e-3, 10.0)
# A step aims inside a bound, so that a mix of iterates can come back to it. It aims deeper each time that it misses.
_FIRST_AIM = 0.8
_DEEPER = 0.7


@dataclass
class _Gain:
    """How far the learner moves for each unit that its targets do: the slope of a line through the earlier steps."""

    value: float = 1.0
    _squares: float = 0.0
    _products: float = 0.0

    def update(self, asked: Array, moved: Array) -> None:
        self._squares = _MEMORY * self._squares + float(np.sum(asked**2))
        self._products = _MEMORY * self._products + float(np.sum(asked * moved))
        if self._squares < 1e-18:  # nothing has been asked of the learner yet
            return
        slope = self._products / self._squares
        limited = np.clip(slope, self.value / _LARGEST_CHANGE_OF_GAIN, self.value * _LARGEST_CHANGE_OF_GAIN)
        self.value = float(np.clip(limited, *_GAIN_RANGE))


class _Bound:
    """The forecast for one population constraint. It is made for the groups' means."""

    def __init__(
        self, constraint: PopulationConstraint, totals: Totals, problem: AugmentedData, outputs: Array
    ) -> None:
        data = problem.data
        self._totals = totals
        self._problem = problem
        self._data = data
        self._counts_classes = constraint.on_classes
        self._gain = _Gain()
        self._aim = _FIRST_AIM
        self._n_misses = 0
        self._has_been_met = False

        # An aim of 0 is what equal outputs give. If those miss the bound, the first miss sets the scale.
        equal_outputs = np.full_like(self._counted(outputs), 1 / data.n_classes if data.n_classes else outputs.mean())
        self._room = totals.bound - totals.value(equal_outputs)
        if self._room < -1e-9:
            self._room = abs(totals.value(self._counted(outputs)) - totals.bound)

    def on_forecast(self, outputs: Array, holding_targets: Array, stride: float) -> Totals:
        """A limit on the targets, which they meet if the forecast is as far inside the bound as is aimed for."""
        totals = self._totals
        gain = self._gain.value / stride
        goal = totals.bound - (1 - self._aim) * self._room
        means = totals.means(self._counted(outputs)) + totals.offset
        holding_means = totals.means(self._data.per_class(holding_targets))
        return replace(totals, bound=goal / gain, offset=means / gain - holding_means)

    def learn(self, holding_targets: Array, targets: Array, outputs_before: Array, outputs: Array) -> None:
        gaps = self._totals.gaps
        per_class = self._data.per_class
        asked = gaps(per_class(targets)) - gaps(per_class(holding_targets))
        moved = gaps(self._counted(outputs)) - gaps(self._counted(outputs_before))
        self._gain.update(asked, moved)

        self._has_been_met |= self._totals.value(self._counted(outputs)) <= self._totals.bound
        self._n_misses += not self._has_been_met
        self._aim = _FIRST_AIM * _DEEPER ** max(self._n_misses - 1, 0)  # the first step could only guess the gain

    def _counted(self, outputs: Array) -> Array:
        return self._data.per_class(self._problem.as_predicted(outputs), rounded=self._counts_classes)


class Feedback:
    """The forecast for all constraints. It begins with the initial step's `targets` and `outputs`.

    The α step starts from a mix of the labels and the predictions, in which the labels have their `label_shares`.
    All these arrays are for the real rows.
    """

    def __init__(
        self, problem: AugmentedData, labels: Array, label_shares: Array, targets: Array, outputs: Array
    ) -> None:
        self._declared = problem.feasible_set
        self._labels = labels
        self._label_shares = label_shares
        self._outputs = outputs
        # How far the targets have been pushed from the labels. Earlier pushes live on in the predictions.
        self._push = targets - labels
        self._rule_gain = _Gain()
        self._bounds = [
            _Bound(constraint, totals, problem, outputs)
            for (constraint, _), totals in zip(problem.populations, self._declared.totals, strict=True)
        ]

    def feasible_set(self, stride: float) -> FeasibleSet:
        """The targets whose forecast meets the constraints. A `stride` under 1 asks for that share of the move."""
        holding_targets = self._holding_targets
        totals = tuple(bound.on_forecast(self._outputs, holding_targets, stride) for bound in self._bounds)
        gain = self._rule_gain.value / stride
        offset = (self._outputs - gain * holding_targets)[:, 0]
        return replace(self._declared, totals=totals, rule_gain=gain, rule_offset=offset)

    def learn(self, targets: Array, outputs: Array) -> None:
        """Take in the `outputs` that the learner gave for these `targets`."""
        holding_targets = self._holding_targets
        for bound in self._bounds:
            bound.learn(holding_targets, targets, self._outputs, outputs)
        self._rule_gain.update(targets - holding_targets, outputs - self._outputs)
        self._push += targets - holding_targets
        self._outputs = outputs

    @property
    def _holding_targets(self) -> Array:
        """The α step's start would fall back towards the labels, so the labels' share of the push is renewed."""
        shares = self._label_shares
        return np.asarray(shares * (self._labels + self._push) + (1 - shares) * self._outputs)
