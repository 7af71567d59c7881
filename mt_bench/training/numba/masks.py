"""Keeping a lookup network's interactions within groups: each hidden unit serves one group, and reads no other."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.training.numba.curves import Shapes
from mt_bench.training.numba.gates import Head
from mt_bench.training.shaping.groups import Groups

_ALL = -1  # the group of a unit that only adds up, and so may read anything


def open_weights(groups: Groups, shapes: Shapes, sizes: Array, head: Head) -> dict[int, Array]:
    """Which weights may differ from 0, by the number of their array among the network's parameters.

    A column that is in no declared group needs no hidden unit: its curve goes straight to the output.
    """
    n_gates = len(head.rests_low)
    with_functions = np.flatnonzero(groups.functions.any(axis=0))
    gate_groups = _in_turn(with_functions, n_gates, run=2)  # a group gets one gate of each kind
    output_groups = np.concatenate([np.full(sizes[-1] - n_gates, _ALL), gate_groups])
    served = np.arange(groups.n_declared or groups.inputs.shape[1])
    unit_groups = [*(_in_turn(served, width) for width in sizes[1:-1]), output_groups]
    unit_groups[0][-sizes[-1] :] = output_groups  # these skip to the outputs

    inputs = np.arange(len(groups.inputs))
    line_inputs = np.concatenate([np.repeat(inputs, np.diff(shapes.starts)), np.repeat(inputs, 2)])
    masks = {0: groups.inputs[line_inputs][:, unit_groups[0]] | (unit_groups[0] == _ALL)}
    for layer in range(1, len(unit_groups)):
        sources, units = unit_groups[layer - 1], unit_groups[layer]
        masks[2 * layer] = (sources[:, None] == units) | (units == _ALL)
    if n_gates:
        masks[-1] = groups.functions[:, output_groups].T | (output_groups == _ALL)[:, None]
    return masks


def _in_turn(groups: Array, n_units: int, run: int = 1) -> Array:
    return np.asarray(np.resize(np.repeat(groups, run), n_units))
