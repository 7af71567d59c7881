"""What a model is trained to do: one object holds the link, the loss, its gradient and the valid labels."""

from mt_bench.objectives.base import Objective
from mt_bench.objectives.log_loss import BinaryLogLoss, MulticlassLogLoss
from mt_bench.objectives.ordinal import Ordinal
from mt_bench.objectives.quantiles import Quantiles
from mt_bench.objectives.squared_error import SquaredError
from mt_bench.objectives.tweedie import Tweedie

__all__ = ["BinaryLogLoss", "MulticlassLogLoss", "Objective", "Ordinal", "Quantiles", "SquaredError", "Tweedie"]
