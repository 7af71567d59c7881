"""The arrays that SBR draws its batches from: each row with its probes, and with its groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import PopulationConstraint, ShapeConstraint, Stencil, Totals
from mt_bench.constraints.augmentation import peer_groups
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.constraints.stencil import chain, sort_with_anchor
from mt_bench.methods.sbr.penalised import PopulationTerm
from mt_bench.methods.sbr.settling import has_uneven_gaps
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoder import Encoder
from mt_bench.training.data import TrainingData

_UNEVEN_SHARPNESS = 3.0
_N_PEERS = 15  # real rows that each anchor is compared with, under pairs="all"


@dataclass
class TrainingArrays:
    """What `Penalised` reads, for the anchors: the training rows, and then any random ones.

    `per_row` has `inputs`, `targets`, `labelled` and `weight`. Shape constraints add `probes` (rows, slots, inputs),
    `coefficients` (rows, inequalities, terms) and any `limits`, with the `constants` `select` (slots, inequalities ·
    terms), `owner` (inequalities, lambdas) and `on_scores` (slots). Population constraint i adds each row's `group{i}`
    and `mass{i}`, with the `constants` `contrast{i}`, `bound{i}` and any `offset{i}` of the gaps.
    """

    train: TrainingData
    anchors: Array
    encoder: Encoder
    per_row: dict[str, Array] = field(init=False)
    constants: dict[str, Array] = field(default_factory=dict)
    population_terms: list[PopulationTerm] = field(default_factory=list)

    def __post_init__(self) -> None:
        is_labelled = np.pad(self.train.is_labelled, (0, self._n_random))
        self.per_row = {
            "inputs": self.encoder(self.anchors),
            "targets": np.pad(np.nan_to_num(self.train.targets), [(0, self._n_random), (0, 0)]),
            "labelled": is_labelled / is_labelled.mean(),
            "weight": np.pad(self.train.weights, (0, self._n_random), constant_values=1.0),
        }

    @property
    def _n_random(self) -> int:
        return len(self.anchors) - len(self.train)

    def add_shapes(
        self, shapes: Sequence[ShapeConstraint], stencils: list[tuple[int, Stencil]], *, per_constraint: bool
    ) -> None:
        """Each stencil comes with the number of its constraint among the `shapes`."""
        n_anchors, n_features = self.anchors.shape
        most_terms = max(stencil.terms.shape[1] for _, stencil in stencils)
        probes = []
        coefficients = []
        slots_of_terms = []
        lambda_of_inequality: list[int] = []
        is_slot_on_scores: list[bool] = []
        for number, stencil in stencils:
            encoded = self.encoder(stencil.rows(self.anchors).reshape(-1, n_features))
            probes.append(encoded.reshape(n_anchors, stencil.n_slots, -1))

            padding = (0, most_terms - stencil.terms.shape[1])
            active_weights = stencil.weights * stencil.active[:, :, None]
            coefficients.append(np.pad(active_weights, [(0, 0), (0, 0), padding]).astype(np.float32))
            first_slot = len(is_slot_on_scores)
            slots_of_terms.append(np.pad(stencil.terms, [(0, 0), padding]) + first_slot)

            lambda_of_inequality += [number if per_constraint else 0] * len(stencil.terms)
            is_slot_on_scores += [shapes[number].is_on_scores(self.train.objective)] * stencil.n_slots

        self.per_row["probes"] = np.concatenate(probes, axis=1)
        self.per_row["coefficients"] = np.concatenate(coefficients, axis=1)
        if any(np.any(stencil.limits) for _, stencil in stencils):
            limits = [stencil.limits * stencil.active for _, stencil in stencils]
            self.per_row["limits"] = np.hstack(limits).astype(np.float32)
        self.constants["select"] = np.eye(len(is_slot_on_scores))[:, np.concatenate(slots_of_terms).ravel()]
        self.constants["owner"] = np.eye(len(shapes) if per_constraint else 1)[lambda_of_inequality]
        self.constants["on_scores"] = np.array(is_slot_on_scores)

    def add_population(self, constraint: PopulationConstraint, totals: Totals, training_rows: Array) -> None:
        """`totals` is about the held-out rows too, and `training_rows` are the positions of the others in it."""
        number = len(self.population_terms)
        groups = totals.groups[training_rows]
        masses = totals.masses[training_rows]
        # With this scale, a mean over a batch estimates each group's mean.
        scaled_masses = masses * len(self.anchors) / np.bincount(groups, masses)[groups]
        self.per_row[f"group{number}"] = np.pad(groups, (0, self._n_random))
        self.per_row[f"mass{number}"] = np.pad(scaled_masses, (0, self._n_random))
        self.constants[f"contrast{number}"] = totals.contrast
        self.constants[f"bound{number}"] = np.array(totals.bound)
        if np.any(totals.offset):
            self.constants[f"offset{number}"] = totals.contrast @ (np.ones((len(totals.sizes), 1)) * totals.offset)
        sharpness = _UNEVEN_SHARPNESS if has_uneven_gaps(constraint) else 1.0
        term = PopulationTerm(totals.summed, constraint.on_classes, self.train.threshold, sharpness)
        self.population_terms.append(term)

    def zero_multipliers(self) -> list[Array]:
        """For each population constraint, a matrix of its contrasts by the classes."""
        n_columns = self.train.per_class(self.train.targets[:1]).shape[1]
        numbers = range(len(self.population_terms))
        return [np.zeros((len(self.constants[f"contrast{number}"]), n_columns)) for number in numbers]


def peer_stencil(constraint: Monotonic, anchors: Array, schema: Schema, rng: np.random.Generator) -> Stencil:
    """Compare each anchor with some of its peers: the anchors that differ from it in the constrained feature alone."""
    position = schema.position(constraint.feature)
    groups = peer_groups(anchors, position)
    sizes = np.bincount(groups)
    group_starts = sizes.cumsum() - sizes
    picks = group_starts[groups, None] + rng.integers(sizes[groups, None], size=(len(groups), _N_PEERS))
    peers = np.argsort(groups)[picks]

    values, anchor_slot = sort_with_anchor(anchors[:, position], anchors[peers, position])
    is_usable = (values >= constraint.domain[0]) & (values <= constraint.domain[1])
    is_usable &= ~schema.columns[position].is_off_scale(values)
    return chain({position: values}, values, anchor_slot, "every", constraint.sign, is_usable)
