"""Lookup networks as the members of inner folds: training one, scoring one, and averaging them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.lookup import Cells, Entries, LookupNetworks
from mt_bench.training.lockstep import Checkpoint, Stage
from mt_bench.training.numba.lookup_trainer import Batches, LookupTrainer


def checkpoint_of(trainer: LookupTrainer, entries: Entries, held_out_rows: Array) -> Checkpoint:
    network = trainer.network()
    return Checkpoint(network, network.scores(entries, held_out_rows, np.float32))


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
    """Each stage's networks share its weight equally. A stage with no weight is left out."""
    networks = []
    shares = []
    for stage, weight in zip(stages, weights, strict=True):
        if not weight:
            continue
        for network in stage.members:
            networks.append(network)
            shares.append(weight / len(stage.members))
    return LookupNetworks(cells, tuple(networks), np.array(shares))
