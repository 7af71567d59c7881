"""The options that the integral networks and the flow share."""

from collections.abc import Collection
from typing import Any

from mt_bench.errors import require_number
from mt_bench.estimators.dense import check_layers


def check_training(estimator: Any, automatic: Collection[str] = ()) -> None:
    """Refuse bad training options. Those named in `automatic` may be None."""
    check_layers(estimator.hidden)
    require_number("learning_rate", estimator.learning_rate, 0, above=True)
    require_number("validation_fraction", estimator.validation_fraction, 0, 0.9)
    for name in dict.fromkeys(["weight_decay", "batch_size", "max_epochs", "patience", *automatic]):
        value = getattr(estimator, name)
        if value is None and name in automatic:
            continue
        if name == "weight_decay":
            require_number(name, value, 0)
        else:
            require_number(name, value, 1, whole=True)
