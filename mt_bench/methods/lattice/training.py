"""Training a calibrated lattice with TensorFlow Lattice's interpolation, projections and regulariser."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array, Tensor
from mt_bench.constraints import Edgeworth, JointMonotonic, MonotonicDominance, RangeDominance, Trapezoid
from mt_bench.models.lattice import CalibratedLattice, Pair, Rule
from mt_bench.objectives import Objective
from mt_bench.training.tensorflow.backend import silenced, tensorflow
from mt_bench.training.tensorflow.loop import TensorLoss, Trainer

_ITERATIONS = 4  # of Dykstra's projection after each step, where one does not settle it
_VERTEX_RATE = 5.0  # relative to the calibrators', whose steps add up along the keypoints
# Exactly on a vertex, the interpolation's gradient misses that vertex. Calibrators often rest on the outer ones.
_INSET = 1e-5


@functools.cache
def tensorflow_lattice() -> Any:
    tensorflow()
    with silenced():
        import tensorflow_lattice as tfl
    return tfl


@dataclass(frozen=True)
class LatticeLoss(TensorLoss):
    """The parameters are a kernel for each group of calibrators and one for the lattices, then two fixed arrays:
    the keypoints' spacings (most keypoints - 1, groups), and which axes rise (axes, lattices).

    The batch holds `positions` (rows, features in the order of the groups), `targets` and `weight`, with the
    constants `select` (features, lattices · axes) and `wrinkle`. Nothing here depends on a fold or a seed.
    """

    groups: tuple[tuple[Rule, int], ...]  # each with its number of features
    sizes: tuple[int, ...]
    pinned_rising: tuple[bool, ...]
    pairs: tuple[Pair, ...]
    objective: Any  # `Objective.for_graphs`

    def loss(self, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        tf = tensorflow()
        *calibrators, kernel, _, _ = parameters
        calibrated, roughness = self._calibrate(calibrators, batch["positions"])
        inputs = (calibrated * (1 - 2 * _INSET) + _INSET) @ batch["select"]
        n_lattices = kernel.shape[1]
        if n_lattices > 1:
            inputs = tf.reshape(inputs, (-1, n_lattices, len(self.sizes)))
        outputs = tensorflow_lattice().lattice_lib.evaluate_with_hypercube_interpolation(
            inputs, kernel, n_lattices, list(self.sizes), clip_inputs=True
        )
        scores = tf.reduce_mean(outputs, axis=1, keepdims=True)
        supervised = tf.reduce_sum(batch["weight"] * self.objective.tensor_losses(tf, scores, batch["targets"]))
        return supervised + batch["wrinkle"] * roughness, [supervised]

    def _calibrate(self, calibrators: Sequence[Tensor], positions: Tensor) -> tuple[Tensor, Tensor]:
        """The calibrated features, and the wrinkle penalty of the numeric calibrators."""
        tf = tensorflow()
        tfl = tensorflow_lattice()
        wrinkle = tfl.pwl_calibration_layer.WrinkleRegularizer(l2=1.0)
        positions_by_group = tf.split(positions, [count for _, count in self.groups], axis=1)
        calibrated = []
        roughness = tf.constant(0.0)
        for (rule, _), position, kernel in zip(self.groups, positions_by_group, calibrators, strict=True):
            if rule.categorical:
                shares = tf.one_hot(tf.cast(position, tf.int32), rule.n_values)
            else:
                starts = tf.range(rule.n_values - 1, dtype=tf.float32)
                shares = tfl.pwl_calibration_lib.compute_interpolation_weights(position[..., None], starts, 1.0)
                roughness += wrinkle(kernel)
            calibrated.append(tf.reduce_sum(shares * tf.transpose(kernel), axis=2))
        return tf.concat(calibrated, axis=1), roughness

    def project(self, parameters: list[Tensor]) -> list[Tensor]:
        *calibrators, kernel, spacings, rising = parameters
        projected = [
            _project_calibrator(rule, calibrators[number], spacings[: rule.n_values - 1, number])
            for number, (rule, _) in enumerate(self.groups)
        ]
        return [*projected, self._project_lattices(kernel, rising), spacings, rising]

    def _project_lattices(self, kernel: Tensor, rising: Tensor) -> Tensor:
        library = tensorflow_lattice().lattice_lib
        sizes = list(self.sizes)
        if self.pairs:
            n_free_axes = len(sizes) - len(self.pinned_rising)
            kernel = library.project_by_dykstra(
                kernel,
                sizes,
                monotonicities=[int(rises) for rises in self.pinned_rising] + [0] * n_free_axes,
                edgeworth_trusts=self._axes_of(Edgeworth, signed=True),
                trapezoid_trusts=self._axes_of(Trapezoid, signed=True),
                monotonic_dominances=self._axes_of(MonotonicDominance),
                range_dominances=self._axes_of(RangeDominance),
                joint_monotonicities=self._axes_of(JointMonotonic),
                num_iterations=_ITERATIONS,
            )
        # The library gives all units the same monotone axes, so each axis is projected alone and kept where wanted.
        for axis, only_this_axis in enumerate(np.eye(len(sizes), dtype=int).tolist()):
            projected = library.finalize_constraints(kernel, sizes, only_this_axis)
            kernel = tensorflow().where(rising[axis] > 0, projected, kernel)
        return kernel

    def _axes_of(self, kind: type, *, signed: bool = False) -> list[tuple[int, ...]]:
        pairs = [pair for pair in self.pairs if issubclass(pair.kind, kind)]
        if signed:
            return [(pair.first, pair.second, pair.sign) for pair in pairs]
        return [(pair.first, pair.second) for pair in pairs]


def _project_calibrator(rule: Rule, kernel: Tensor, spacings: Tensor) -> Tensor:
    tfl = tensorflow_lattice()
    if rule.straight:
        return kernel
    if rule.categorical:
        return tfl.categorical_calibration_lib.project(kernel, 0.0, 1.0, list(rule.order))
    kinds = tfl.pwl_calibration_lib.BoundConstraintsType
    ends = kinds.CLAMPED if rule.clamped else kinds.BOUND
    iterations = _ITERATIONS if rule.convexity or rule.clamped else 1
    return tfl.pwl_calibration_lib.project_all_constraints(
        kernel, rule.direction, 0.0, 1.0, ends, ends, rule.convexity, spacings, iterations
    )


class _Group(NamedTuple):
    """Features that are the units of one calibrator."""

    rule: Rule
    features: list[int]


def _group_features(rules: Sequence[Rule]) -> list[_Group]:
    groups: dict[tuple[Rule, int | None], _Group] = {}
    for feature, rule in enumerate(rules):
        # Convexity depends on the keypoints' spacing, which the units of a calibrator would have to share.
        key = (rule, feature if rule.convexity else None)
        groups.setdefault(key, _Group(rule, [])).features.append(feature)
    return list(groups.values())


class LatticeTrainer:
    """Moves a `CalibratedLattice` into the compiled loop and back."""

    def __init__(
        self,
        start: CalibratedLattice,
        objective: Objective,
        rng: np.random.Generator,
        *,
        batch_size: int,
        learning_rate: float,
        wrinkle: float,
    ) -> None:
        layout = start.layout
        self._start = start
        self._groups = _group_features(layout.rules)
        self._order = np.concatenate([group.features for group in self._groups])
        loss = LatticeLoss(
            groups=tuple((rule, len(features)) for rule, features in self._groups),
            sizes=layout.sizes,
            pinned_rising=tuple(layout.rising[feature] for feature in layout.pinned),
            pairs=layout.pairs,
            objective=objective.for_graphs,
        )
        calibrators = [self._calibrator_kernel(group) for group in self._groups]
        calibrator_rates = [0.0 if group.rule.straight else learning_rate for group in self._groups]
        is_rising = np.array(layout.rising)[start.members.T]
        # It takes each calibrated feature to the axes that it is on, and stretches it to their length.
        select = (self._order[:, None, None] == start.members) * (np.array(layout.sizes) - 1)
        self._trainer = Trainer(
            loss,
            [*calibrators, start.kernel, self._spacings(), is_rising],
            rng,
            batch_size=batch_size,
            rates=[*calibrator_rates, learning_rate * _VERTEX_RATE, 0.0, 0.0],
            constants={"select": select.reshape(len(select), -1), "wrinkle": np.array(wrinkle)},
        )

    def _calibrator_kernel(self, group: _Group) -> Array:
        """TensorFlow Lattice holds a numeric calibrator as its first value, and then its steps."""
        values = np.column_stack([self._start.values[feature] for feature in group.features])
        return values if group.rule.categorical else np.diff(values, axis=0, prepend=0)

    def _spacings(self) -> Array:
        most_keypoints = max(group.rule.n_values for group in self._groups)
        spacings = np.ones((most_keypoints - 1, len(self._groups)))
        for number, group in enumerate(self._groups):
            lengths = np.diff(self._start.keypoints[group.features[0]])
            spacings[: len(lengths), number] = np.maximum(lengths / lengths.sum(), 1e-12)
        return spacings

    def arrays(self, rows: Array, targets: Array, weights: Array) -> dict[str, Array]:
        positions = np.ascontiguousarray(self._start.positions(rows)[:, self._order], np.float32)
        return {"positions": positions, "targets": targets, "weight": weights}

    def epoch(self, arrays: Mapping[str, Array], rate_factor: float) -> tuple[float, CalibratedLattice]:
        """Make one pass. Return its mean loss without the regulariser, and the model, which is nearly feasible."""
        (loss,) = self._trainer.epoch(arrays, rate_factor)
        *calibrators, kernel, _, _ = (parameter.astype(float) for parameter in self._trainer.parameters)
        values = list(self._start.values)
        for (rule, features), columns in zip(self._groups, calibrators, strict=True):
            for feature, column in zip(features, columns.T, strict=True):
                values[feature] = column if rule.categorical else column.cumsum()
        return float(loss), dataclasses.replace(self._start, values=values, kernel=kernel)
