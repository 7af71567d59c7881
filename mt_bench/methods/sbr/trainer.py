"""From SBR's options to the arrays, the variables and the rates of a compiled training loop."""

from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import PopulationConstraint, Sampling, Stencil, Totals
from mt_bench.constraints.augmentation import compile_stencils, random_rows
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.constraints.turning import Turning
from mt_bench.methods.sbr.batches import TrainingArrays, peer_stencil
from mt_bench.methods.sbr.options import SBROptions
from mt_bench.methods.sbr.penalised import Penalised, Variables
from mt_bench.methods.sbr.settling import has_uneven_gaps
from mt_bench.schema.encoder import Encoder
from mt_bench.training.data import TrainingData
from mt_bench.training.gap_space import GapSpace
from mt_bench.training.tensorflow.loop import Trainer

# Relative to dual_rate. These multipliers fall as well as rise, and would swing at the full rate.
_DIDI_RATE = 3e-3
_BALANCE_RATE = 2e-2
_DEFAULT_CAP = 1e6


def training_arrays(
    options: SBROptions,
    data: TrainingData,
    training_rows: Array,
    all_totals: Sequence[Totals],
    encoder: Encoder,
    rng: np.random.Generator,
) -> TrainingArrays:
    """For the `training_rows` of `data`. The totals, one for each population constraint, are about all its rows."""
    train = data.take(training_rows)
    shapes = options._shapes
    real_rows = options._input_rows(train)
    extra_rows = random_rows(real_rows, options.schema_, shapes, options.n_random_rows if shapes else 0, rng)
    arrays = TrainingArrays(train, np.concatenate([real_rows, extra_rows]), encoder)
    stencils = _stencils(options, arrays.anchors, train, rng)
    if stencils:
        arrays.add_shapes(shapes, stencils, per_constraint=options.per_constraint)
    for constraint, totals in zip(options._populations, all_totals, strict=True):
        arrays.add_population(constraint, totals, training_rows)
    return arrays


def _stencils(
    options: SBROptions, anchors: Array, train: TrainingData, rng: np.random.Generator
) -> list[tuple[int, Stencil]]:
    """Each with the number of its shape constraint."""
    stencils = []
    if options.n_copies:
        sampling = Sampling(
            options.n_copies, "ground" if options.pairs == "ground" else "every", rng, units=train.units
        )
        stencils += compile_stencils(anchors, options.schema_, options._shapes, sampling, apart=options.learns_states)
    if options.pairs == "all":
        for number, shape in enumerate(options._shapes):
            for part in shape.sides() if isinstance(shape, Turning) else [shape]:
                if isinstance(part, Monotonic):
                    stencils.append((number, peer_stencil(part, anchors, options.schema_, rng)))
    return stencils


def primal_dual_trainer(
    options: SBROptions,
    arrays: TrainingArrays,
    all_totals: Sequence[Totals],
    network: list[Array],
    rng: np.random.Generator,
) -> Trainer:
    """The network descends the loss while the multipliers climb it, which is why their rates are negative."""
    n_lambdas = max(len(options._shapes), 1) if options.per_constraint else 1
    start = Variables(
        network=network,
        lambdas=np.full(n_lambdas, options.penalty or 0.0),
        multipliers=arrays.zero_multipliers(),
        cap=np.array(_DEFAULT_CAP if options.penalty is None else options.penalty),
    )
    relative_rates = map(_relative_rate, options._populations, all_totals)
    rates = _for_network_alone(start, options.learning_rate)._replace(
        lambdas=-options.dual_rate if options.penalty is None else 0.0,
        multipliers=[-options.dual_rate * rate for rate in relative_rates],
    )
    return _trainer(options, arrays, start, rates, options.weight_decay, rng)


def _relative_rate(constraint: PopulationConstraint, totals: Totals) -> float:
    """Of a population constraint's multipliers."""
    if has_uneven_gaps(constraint):
        return _DIDI_RATE / float(np.linalg.norm(GapSpace.of(totals).to_gaps) or 1.0)
    return _DIDI_RATE if totals.summed else _BALANCE_RATE


def network_trainer(options: SBROptions, arrays: TrainingArrays, start: Variables, rng: np.random.Generator) -> Trainer:
    """It leaves the multipliers as they are set, and has no weight decay."""
    return _trainer(options, arrays, start, _for_network_alone(start, options.learning_rate), 0.0, rng)


def _trainer(
    options: SBROptions,
    arrays: TrainingArrays,
    start: Variables,
    rates: Variables,
    weight_decay: float,
    rng: np.random.Generator,
) -> Trainer:
    return Trainer(
        Penalised(options.activation, arrays.train.objective.for_graphs, tuple(arrays.population_terms)),
        start.flat(),
        rng,
        batch_size=options.batch_size,
        rates=rates.flat(),
        decays=_for_network_alone(start, weight_decay).flat(),
        constants=arrays.constants,
    )


def _for_network_alone(like: Variables, value: float) -> Variables:
    """A rate or a decay that is `value` for the network's weights, and 0 for the rest."""
    return Variables([value] * len(like.network), 0.0, [0.0] * len(like.multipliers), 0.0)
