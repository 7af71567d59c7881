"""Lookup networks as the members of inner folds: training one, scoring one, and averaging them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.arrays import in_half_precision
from mt_bench.models.coefficients import CoefficientNetworks, gated_scores
from mt_bench.models.lookup import Cells, Entries, LookupNetwork, LookupNetworks
from mt_bench.training.lockstep import Checkpoint, Stage
from mt_bench.training.lookup_extrapolation import Extrapolation
from mt_bench.training.numba.gates import Head
from mt_bench.training.numba.lookup_trainer import Batches, LookupTrainer


def checkpoint_of(trainer: LookupTrainer, entries: Entries, held_out_rows: Array) -> Checkpoint:
    """The member is the network, and with a head also its mixes."""
    network = trainer.network()
    head = trainer.head
    if not head.scales.size:
        return Checkpoint(network, network.scores(entries, held_out_rows, np.float32))
    mixes = trainer.mixes()
    heights = head.heights[held_out_rows].T
    scores = gated_scores(network, mixes, head.rests_low, entries, held_out_rows, heights, np.float32)
    return Checkpoint((network, mixes), scores)


@dataclass
class NetworkTrainer:
    """The `IncrementalTrainer` of one network. `batches` and `held_out_rows` number rows of the other arrays."""

    trainer: LookupTrainer
    batches: Batches
    entries: Entries
    targets: Array
    weights: Array
    held_out_rows: Array

    def advance(self, steps: int) -> Checkpoint:
        self.trainer.step(self.entries, self.targets, self.weights, self.batches.take(steps))
        return checkpoint_of(self.trainer, self.entries, self.held_out_rows)


def mean_of_stages(cells: Cells, stages: Sequence[Stage], weights: Array) -> LookupNetworks:
    networks, shares = _members_and_shares(stages, weights)
    return LookupNetworks(cells, networks, shares)


def mean_with_head(
    cells: Cells, stages: Sequence[Stage], weights: Array, head: Head, extrapolation: Extrapolation
) -> Any:
    """Of networks that were trained with this head, which may be the empty one."""
    members, shares = _members_and_shares(stages, weights)

    def finished(network: LookupNetwork) -> LookupNetwork:
        table, *others = extrapolation.applied_to(network).weights
        return replace(network, weights=[in_half_precision(table), *others])  # the table is most of a saved model

    if not head.scales.size:
        return LookupNetworks(cells, tuple(map(finished, members)), shares)
    trained, mixes = zip(*members, strict=True)
    networks = tuple(map(finished, trained))
    return CoefficientNetworks(LookupNetworks(cells, networks, shares), mixes, head.rests_low)


def _members_and_shares(stages: Sequence[Stage], weights: Array) -> tuple[tuple[Any, ...], Array]:
    """Each stage's members share its weight equally. A stage with no weight is left out."""
    members = []
    shares = []
    for stage, weight in zip(stages, weights, strict=True):
        if not weight:
            continue
        for member in stage.members:
            members.append(member)
            shares.append(weight / len(stage.members))
    return tuple(members), np.array(shares)
