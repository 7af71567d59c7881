"""A density estimator made of monotone integral networks (Wehenkel and Louppe, 2019)."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, require_number
from mt_bench.estimators.annealed_options import check_training
from mt_bench.estimators.base import Callback, TableEstimator
from mt_bench.methods.flow.training import N_KNOTS, Likelihood, initial_flow
from mt_bench.models.integral.flow import Flow, FlowLayout, log_density
from mt_bench.models.integral.integrand import NUMPY
from mt_bench.models.integral.quadrature import Span
from mt_bench.schema.frames import as_table
from mt_bench.training.tensorflow.annealing import anneal
from mt_bench.training.tensorflow.integrand import decays
from mt_bench.training.tensorflow.loop import Trainer

_CELLS_AT_ONCE = 4096


class MonotonicFlow(TransformerMixin, DensityMixin, TableEstimator):
    """An autoregressive flow: each column maps to a standard normal through a function that rises in that column
    and depends freely on the columns before it.

        log p(x) = log N(g(x); 0, I) + Σᵢ log f(xᵢ | x₁..xᵢ₋₁),     gᵢ = offsetᵢ + ∫ f

    f is linear between fixed knots and is integrated exactly. So the density sums to 1 by construction, and the
    inverse has a closed form. Columns must be continuous numbers, with no gaps.

    >>> X = np.random.default_rng(0).exponential(size=(200, 2))
    >>> flow = MonotonicFlow(max_epochs=5, random_state=0).fit(X)
    >>> bool(np.allclose(flow.inverse_transform(flow.transform(X)), X))
    True
    """

    def __init__(
        self,
        *,
        hidden: Sequence[int] = (32, 32),
        learning_rate: float = 1e-2,
        weight_decay: float = 0.0,
        batch_size: int = 128,
        max_epochs: int = 100,
        patience: int = 40,
        validation_fraction: float = 0.2,
        random_state: int | None = None,
    ) -> None:
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, callback: Callback | None = None) -> Self:
        """Maximise the likelihood of X; `y` is there for pipelines.

        After each epoch, `callback(estimator, record)` gets the entry just added to `history_`. Its losses are
        negative log-likelihoods per row.
        """
        check_training(self)
        self._learn_columns(X, [])
        self._check_columns(len(as_table(X)))
        x, rng, report = self._standardised(X), self._new_rng(), self._start_history(callback)
        held, train = np.split(rng.permutation(x), [int(len(x) * self.validation_fraction)])
        if len(held) < 2:
            held = train = x
        self.model_ = initial_flow([Span(own.min(), own.max(), N_KNOTS) for own in x.T], self.hidden, rng)
        initial = self.parameters_
        trainer = Trainer(
            Likelihood(),
            initial,
            rng,
            batch_size=self.batch_size,
            rates=self.learning_rate,
            decays=decays(initial, len(self.hidden), self.weight_decay),
            constants=self.layout_.shared,
        )

        def assess(parameters: list[Array], loss: float) -> float:
            self.model_ = Flow(self.layout_, parameters)
            held_loss = -float(_in_chunks(self._log_density, held).mean())
            report({"loss": loss + self._log_volume, "holdout_loss": held_loss})
            return held_loss

        arrays = {**self.layout_.arrays(train, np.float32), "weight": np.ones(len(train))}
        self.model_ = Flow(self.layout_, anneal(trainer, arrays, assess, self.max_epochs, self.patience))
        return self

    def score_samples(self, X: Any) -> Array:
        """Each row's log density, in the units of X."""
        return _in_chunks(self._log_density, self._standardised(X))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood per row."""
        return float(self.score_samples(X).mean())

    def transform(self, X: Any) -> Array:
        """Map rows to the latent space, where the fitted density is standard normal."""
        return _in_chunks(lambda x: self.layout_.forward(self.parameters_, x)[0], self._standardised(X))

    def inverse_transform(self, X: Any) -> Array:
        """Map latent rows back, to an array with the training columns in their order."""
        check_is_fitted(self, "model_")
        z = check_array(X, dtype=np.float64)
        if z.shape[1] != self.n_features_in_:
            raise InputError(f"X has {z.shape[1]} columns, but the flow has {self.n_features_in_}. Pass one for each.")
        means, spreads = self._units
        return np.asarray(_in_chunks(lambda part: self.layout_.inverse(self.parameters_, part), z) * spreads + means)

    def sample(self, n_samples: int = 1, random_state: int | None = None) -> Array:
        """Draw rows from the fitted density."""
        check_is_fitted(self, "model_")
        require_number("n_samples", n_samples, 1, whole=True)
        return self.inverse_transform(check_random_state(random_state).normal(size=(n_samples, self.n_features_in_)))

    @property
    def layout_(self) -> FlowLayout:
        return self.model_.layout

    @property
    def parameters_(self) -> list[Array]:
        return self.model_.parameters

    def _check_columns(self, n_rows: int) -> None:
        if n_rows < 2:
            raise InputError("A density cannot be fitted to 1 sample. Supply more rows.")
        for column in self.schema_.columns:
            if column.kind != "number":
                raise InputError(f"A flow needs numbers, but {column.name!r} is a {column.kind} column. Drop it.")
            if column.low == column.high:
                raise InputError(f"Column {column.name!r} is constant, so it has no density. Drop it.")

    @property
    def _units(self) -> Array:
        return np.array([(column.mean, column.spread) for column in self.schema_.columns]).T

    @property
    def _log_volume(self) -> float:
        return float(np.log(self._units[1]).sum())

    def _standardised(self, X: Any) -> Array:
        rows, table = self._filled_rows(X), as_table(X)
        used = table[self.schema_.names] if table.shape[1] > self.n_features_in_ else table
        # A filled gap would pass for an observation, and pile density on the median.
        if (gaps := used.isna().any()).any():
            raise InputError(f"Column {gaps.idxmax()!r} has a missing value (NaN). Drop or complete those rows.")
        means, spreads = self._units
        return np.asarray((rows - means) / spreads)

    def _log_density(self, x: Array) -> Array:
        return np.asarray(log_density(NUMPY, *self.layout_.forward(self.parameters_, x)) - self._log_volume)


def _in_chunks(function: Callable[[Array], Array], rows: Array) -> Array:
    step = max(_CELLS_AT_ONCE // rows.shape[1], 1)
    return np.concatenate([function(rows[start : start + step]) for start in range(0, len(rows), step)])
