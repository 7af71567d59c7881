"""Training a calibrated lattice with TensorFlow Lattice's interpolation, projections and regulariser."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
        tf, tfl = tensorflow(), tensorflow_lattice()
        wrinkle = tfl.pwl_calibration_layer.WrinkleRegularizer(l2=1.0)
        calibrated, roughness = [], tf.constant(0.0)
        positions = tf.split(batch["positions"], [count for _, count in self.groups], axis=1)
        for (rule, _), position, kernel in zip(self.groups, positions, parameters, strict=False):
            if rule.categorical:
                shares = tf.one_hot(tf.cast(position, tf.int32), rule.n_values)
            else:
                starts = tf.range(rule.n_values - 1, dtype=tf.float32)
                shares = tfl.pwl_calibration_lib.compute_interpolation_weights(position[..., None], starts, 1.0)
                roughness += wrinkle(kernel)
            calibrated.append(tf.reduce_sum(shares * tf.transpose(kernel), axis=2))
        kernel, units = parameters[-3], parameters[-3].shape[1]
        inputs = (tf.concat(calibrated, axis=1) * (1 - 2 * _INSET) + _INSET) @ batch["select"]
        outputs = tfl.lattice_lib.evaluate_with_hypercube_interpolation(
            tf.reshape(inputs, (-1, units, len(self.sizes))) if units > 1 else inputs,
            kernel,
            units,
            list(self.sizes),
            clip_inputs=True,
        )
        losses = self.objective.tensor_losses(tf, tf.reduce_mean(outputs, axis=1, keepdims=True), batch["targets"])
        fit = tf.reduce_sum(batch["weight"] * losses)
        return fit + batch["wrinkle"] * roughness, [fit]

    def project(self, parameters: list[Tensor]) -> list[Tensor]:
        *calibrators, kernel, spacings, rising = parameters
        projected = [
            _project_calibrator(rule, calibrators[number], spacings[: rule.n_values - 1, number])
            for number, (rule, _) in enumerate(self.groups)
        ]
        return [*projected, self._project_lattices(kernel, rising), spacings, rising]

    def _project_lattices(self, kernel: Tensor, rising: Tensor) -> Tensor:
        tf, library, sizes = tensorflow(), tensorflow_lattice().lattice_lib, list(self.sizes)
        if self.pairs:
            kernel = library.project_by_dykstra(
                kernel,
                sizes,
                monotonicities=[*map(int, self.pinned_rising), *[0] * (len(sizes) - len(self.pinned_rising))],
                edgeworth_trusts=self._axes_of(Edgeworth, signed=True),
                trapezoid_trusts=self._axes_of(Trapezoid, signed=True),
                monotonic_dominances=self._axes_of(MonotonicDominance),
                range_dominances=self._axes_of(RangeDominance),
                joint_monotonicities=self._axes_of(JointMonotonic),
                num_iterations=_ITERATIONS,
            )
        # The library gives all units the same monotone axes, so each axis is projected alone and kept where wanted.
        for axis, only in enumerate(np.eye(len(sizes), dtype=int).tolist()):
            kernel = tf.where(rising[axis] > 0, library.finalize_constraints(kernel, sizes, only), kernel)
        return kernel

    def _axes_of(self, kind: type, *, signed: bool = False) -> list[tuple[int, ...]]:
        return [(p.first, p.second, p.sign)[: 2 + signed] for p in self.pairs if issubclass(p.kind, kind)]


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
        groups: dict[tuple[Rule, int], list[int]] = {}
        for at, rule in enumerate(layout.rules):
            # Convexity depends on the keypoints' spacing, which the units of a calibrator would have to share.
            groups.setdefault((rule, at if rule.convexity else -1), []).append(at)
        self._start, self._groups = start, [(rule, features) for (rule, _), features in groups.items()]
        self._order = np.concatenate(list(groups.values()))
        kernels, spacings = [], np.ones((max(rule.n_values for rule in layout.rules) - 1, len(groups)))
        for number, (rule, features) in enumerate(self._groups):
            values = np.column_stack([start.values[at] for at in features])
            kernels.append(values if rule.categorical else np.diff(values, axis=0, prepend=0))
            lengths = np.diff(start.keypoints[features[0]])
            spacings[: len(lengths), number] = np.maximum(lengths / lengths.sum(), 1e-12)
        loss = LatticeLoss(
            tuple((rule, len(features)) for rule, features in self._groups),
            layout.sizes,
            tuple(layout.rising[at] for at in layout.pinned),
            layout.pairs,
            objective.for_graphs,
        )
        select = (self._order[:, None, None] == start.members) * (np.array(layout.sizes) - 1)
        rates = [*(float(not rule.straight) for rule, _ in self._groups), _VERTEX_RATE, 0.0, 0.0]
        self._trainer = Trainer(
            loss,
            [*kernels, start.kernel, spacings, np.array(layout.rising)[start.members.T]],
            rng,
            batch_size=batch_size,
            rates=[learning_rate * rate for rate in rates],
            constants={"select": select.reshape(len(select), -1), "wrinkle": np.array(wrinkle)},
        )

    def arrays(self, rows: Array, targets: Array, weights: Array) -> dict[str, Array]:
        positions = np.ascontiguousarray(self._start.positions(rows)[:, self._order], np.float32)
        return {"positions": positions, "targets": targets, "weight": weights}

    def epoch(self, arrays: Mapping[str, Array], rate_factor: float) -> tuple[float, CalibratedLattice]:
        """Make one pass. Return its mean loss without the regulariser, and the model, which is nearly feasible."""
        (loss,) = self._trainer.epoch(arrays, rate_factor)
        *calibrators, kernel, _, _ = (parameter.astype(float) for parameter in self._trainer.parameters)
        values = list(self._start.values)
        for (rule, features), columns in zip(self._groups, calibrators, strict=True):
            for at, column in zip(features, columns.T, strict=True):
                values[at] = column if rule.categorical else column.cumsum()
        return float(loss), dataclasses.replace(self._start, values=values, kernel=kernel)
