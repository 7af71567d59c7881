"""What the commands and the audit know of any model. `adapters.as_predictor` makes a `Predictor` of one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.errors import InputError
from mt_bench.models.baseline import Baseline
from mt_bench.objectives import Objective, Quantiles
from mt_bench.schema.columns import Schema
from mt_bench.schema.states import States
from mt_bench.tables.conforming import Origin

NEEDS_LOG_LINK = "An exposure needs the objective poisson, gamma or tweedie. Choose one, or leave it out."


class Predictor(ABC):
    """A model behind one interface. Whatever an adapter does not know of its model is None or empty.

    An adapter must give `predict`, and for a classifier `classifies`, `classes` and `outputs`.
    """

    threshold: float | None = None  # the probability from which the second of two classes is predicted
    favourable: Any = None  # the class that a person hopes for
    baseline: Baseline | None = None  # what its table and its scores were at the fit

    # What it predicts.

    @abstractmethod
    def predict(self, X: Any) -> Any:
        """Numbers or classes."""

    def outputs(self, X: Any) -> Any:
        """What constraints bind: a classifier's probabilities, with a column for each class, or else `predict`."""
        return self.predict(X)

    def predict_classes(self, X: Any, probabilities: Array) -> Array:
        """`predict`, for a classifier whose `outputs` are at hand. It may have a rule of its own, so it is asked."""
        return np.asarray(self.predict(X)).ravel()

    def predict_amounts(self, X: Any, exposure: Any) -> Any:
        """The predicted rates times each row's exposure."""
        raise InputError(NEEDS_LOG_LINK)

    @property
    def classifies(self) -> bool:
        """Whether it gives probabilities."""
        return False

    @property
    def randomises(self) -> bool:
        """Whether its `outputs` are the chances with which it draws a class, so that constraints bind their means."""
        return False

    @property
    def classes(self) -> Array:
        """In the order of the `outputs`. Of two classes, the one that constraints bind is the second."""
        return np.zeros(0)

    @property
    def objective(self) -> Objective | None:
        return None

    @property
    def has_log_link(self) -> bool:
        return self.objective is not None and self.objective.has_log_link

    @property
    def quantile_levels(self) -> tuple[float, ...]:
        return self.objective.levels if isinstance(self.objective, Quantiles) else ()

    @property
    def constraints(self) -> Sequence[Constraint] | None:
        """Those that it was fitted under. A model that had none has an empty list, and one that does not say, None."""
        return None

    # What it reads.

    @property
    def schema(self) -> Schema | None:
        """Only a model of mt-bench has one. Such a model reads any kind of table, and explains its own refusals."""
        return None

    @property
    def origin(self) -> Origin | None:
        """How its training file was read."""
        return None

    @property
    def input_names(self) -> Sequence[Any]:
        return [] if self.schema is None else self.schema.names

    @property
    def text_inputs(self) -> Collection[str]:
        """The inputs that it takes as text, even where they look like numbers."""
        return ()

    @property
    def special(self) -> Mapping[Any, Any]:
        """The special codes of each column that has some."""
        return {} if self.schema is None else self.schema.special

    @property
    def states(self) -> Sequence[States]:
        """The gaps and codes that it has learnt to tell from other values."""
        return ()

    def in_training_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """The columns as it needs them. A model that finds its columns by name takes the table as it is."""
        return table

    # What a proof may read. The type is not named, as importing that subclass would make a circle.

    @property
    def provable(self) -> Any:
        """A `FittedModel` that is known to answer just as this model does, or else None."""
        return None
