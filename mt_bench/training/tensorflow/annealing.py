"""Training at a falling rate, stopped early on held-out rows."""

import math
from collections.abc import Callable, Mapping

from mt_bench._utils.arrays import Array
from mt_bench.training.stopping import EarlyStopping
from mt_bench.training.tensorflow.loop import Trainer


def anneal(
    trainer: Trainer,
    arrays: Mapping[str, Array],
    assess: Callable[[list[Array], float, float], float],
    max_epochs: int,
    patience: int,
) -> list[Array]:
    """Return the best epoch's parameters. `assess(parameters, training loss, loss to beat)` gives the held-out loss.

    The rate falls along a half cosine to 0 at `max_epochs`. It is also halved after each quarter of `patience`
    without a gain, so that the noise of a high rate is not mistaken for the end of progress.
    """
    stopping = EarlyStopping(trainer.parameters, patience)
    epochs_per_halving = math.ceil(patience / 4)
    slowdown = 1.0
    for epoch in range(max_epochs):
        rate_factor = slowdown * (1 + math.cos(math.pi * epoch / max_epochs)) / 2
        (training_loss,) = trainer.epoch(arrays, rate_factor)
        parameters = trainer.parameters
        held_out_loss = assess(parameters, float(training_loss), stopping.best_loss)
        if stopping.should_stop(held_out_loss, parameters):
            break
        if stopping.rounds_without_gain and stopping.rounds_without_gain % epochs_per_halving == 0:
            slowdown /= 2
    return stopping.best
