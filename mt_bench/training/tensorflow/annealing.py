"""Training at a falling rate, stopped early on held-out rows."""

import math
from collections.abc import Callable, Mapping

from mt_bench._utils.arrays import Array
from mt_bench.training.stopping import EarlyStopping
from mt_bench.training.tensorflow.loop import Trainer


def anneal(
    trainer: Trainer,
    arrays: Mapping[str, Array],
    assess: Callable[[list[Array], float], float],
    max_epochs: int,
    patience: int,
) -> list[Array]:
    """Return the best epoch's parameters. `assess(parameters, training loss)` gives the held-out loss.

    The rate falls along a half cosine to 0 at `max_epochs`. It is also halved after each quarter of `patience`
    without a gain, so that the noise of a high rate is not mistaken for the end of progress.
    """
    stopping, waited, brake = EarlyStopping(trainer.parameters, patience), 0, 1.0
    for epoch in range(max_epochs):
        (loss,) = trainer.epoch(arrays, rate_factor=brake * (1 + math.cos(math.pi * epoch / max_epochs)) / 2)
        parameters = trainer.parameters
        if stopping.should_stop(assess(parameters, float(loss)), parameters):
            break
        waited = 0 if stopping.best is parameters else waited + 1
        if waited and waited % math.ceil(patience / 4) == 0:
            brake /= 2
    return stopping.best
