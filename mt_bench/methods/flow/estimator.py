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
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.table import Callback, TableEstimator
from mt_bench.methods.flow.training import N_KNOTS, Likelihood, initial_flow
from mt_bench.models.integral.flow import Flow, FlowLayout, log_density
from mt_bench.models.integral.integrand import NUMPY
from mt_bench.models.integral.quadrature import Span
from mt_bench.schema.frames import as_table
from mt_bench.training.stopping import IS_KEPT
from mt_bench.training.tensorflow.annealing import anneal
from mt_bench.training.tensorflow.integrand import decays
from mt_bench.training.tensorflow.loop import Trainer

_CELLS_AT_ONCE = 4096


@estimator_dataclass
class MonotonicFlow(TransformerMixin, DensityMixin, TableEstimator):
    """An autoregressive flow, which estimates the density of a table of continuous numbers.

    Each column maps to a standard normal through a function g that rises in that column and depends freely on the
    columns before it, so the order of the columns matters::

        log p(x) = log N(g(x); 0, I) + Σᵢ log f(xᵢ | x₁..xᵢ₋₁),     gᵢ = offsetᵢ + ∫ f

    f is linear between fixed knots and is integrated exactly. So the density integrates to 1 by construction, and the
    inverse has a closed form. Categories, dates, constant columns and missing values are refused. Training needs
    TensorFlow, and a fitted flow does not.

    Parameters
    ----------
    hidden : list of int, default=(32, 32)
        The width of each hidden layer in the network through which a column depends on the earlier ones.
    learning_rate : float, default=0.01
        Adam's first rate. It falls to 0 at `max_epochs`, and halves when progress stalls.
    weight_decay : float, default=0.0
        The decoupled decay of the `hidden` network.
    batch_size : int, default=128
        The number of rows in one step.
    max_epochs : int, default=100
        The most passes over the training rows.
    patience : int, default=40
        Training stops after this many epochs with no lower loss on the held-out rows, and the best epoch is kept.
    validation_fraction : float, default=0.2
        The share of the rows that is held out, up to 0.9.

    Attributes
    ----------
    layout_ : FlowLayout
        Each column's knots, and the masks that hide the later columns from it.
    parameters_ : list of ndarray
        The network's weights, and then the integrands' units.

    Examples
    --------
    The mean log density of a standard normal is -1.42.

    >>> import numpy as np
    >>> from mt_bench import MonotonicFlow
    >>> X = np.random.default_rng(0).normal(size=(2000, 1))
    >>> flow = MonotonicFlow(hidden=[4], max_epochs=5, random_state=0).fit(X)
    >>> round(flow.score(X), 1)
    -1.4
    >>> flow.inverse_transform(flow.transform([[1.5]])).round(6).tolist()
    [[1.5]]
    """

    hidden: Sequence[int] = (32, 32)
    learning_rate: float = 1e-2
    weight_decay: float = 0.0
    batch_size: int = 128
    max_epochs: int = 100
    patience: int = 40
    validation_fraction: float = 0.2
    random_state: int | None = None

    def fit(self, X: Any, y: Any = None, *, callback: Callback | None = None) -> Self:
        """Maximise the likelihood of the rows.

        Parameters
        ----------
        X : table or array
            The training rows.
        y : None
            It is ignored, and is there for pipelines.
        callback : callable, optional
            After each epoch, `callback(estimator, record)` gets the entry just added to `history_`. Its losses are
            negative log-likelihoods per row.

        Returns
        -------
        self
            The fitted flow.
        """
        check_training(self)
        self._learn_columns(X, [])
        self._check_columns(len(as_table(X)))
        rows = self._standardised(X)
        rng = self._new_rng()
        report = self._start_history(callback)
        held_out, train = np.split(rng.permutation(rows), [int(len(rows) * self.validation_fraction)])
        if len(held_out) < 2:
            held_out = train = rows

        spans = [Span(column.min(), column.max(), N_KNOTS) for column in rows.T]
        self.model_ = initial_flow(spans, self.hidden, rng)
        trainer = Trainer(
            Likelihood(),
            self.parameters_,
            rng,
            batch_size=self.batch_size,
            rates=self.learning_rate,
            decays=decays(self.parameters_, len(self.hidden), self.weight_decay),
            constants=self.layout_.shared,
        )

        def end_epoch(parameters: list[Array], loss: float, loss_to_beat: float) -> float:
            self.model_ = Flow(self.layout_, parameters)
            held_out_loss = -float(_in_chunks(self._log_density, held_out).mean())
            report(
                {"loss": loss + self._log_volume, "holdout_loss": held_out_loss, IS_KEPT: held_out_loss < loss_to_beat}
            )
            return held_out_loss

        arrays = {**self.layout_.arrays(train, np.float32), "weight": np.ones(len(train))}
        best = anneal(trainer, arrays, end_epoch, self.max_epochs, self.patience)
        self.model_ = Flow(self.layout_, best)
        return self

    def score_samples(self, X: Any) -> Array:
        """Give each row's log density.

        Parameters
        ----------
        X : table or array
            The rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log densities, in the units of X.
        """
        return _in_chunks(self._log_density, self._standardised(X))

    def score(self, X: Any, y: Any = None) -> float:
        """Give the mean log density.

        Parameters
        ----------
        X : table or array
            The rows.
        y : None
            It is ignored, and is there for pipelines.

        Returns
        -------
        float
            The log-likelihood per row.
        """
        return float(self.score_samples(X).mean())

    def transform(self, X: Any) -> Array:
        """Map rows to the latent space, where the fitted density is standard normal.

        Parameters
        ----------
        X : table or array
            The rows.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The latent rows.
        """
        return _in_chunks(lambda rows: self.layout_.forward(self.parameters_, rows)[0], self._standardised(X))

    def inverse_transform(self, X: Any) -> Array:
        """Map latent rows back.

        Parameters
        ----------
        X : array of shape (n_rows, n_features)
            The latent rows.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The rows, with the training columns in their order.
        """
        check_is_fitted(self, "model_")
        latent = check_array(X, dtype=np.float64)
        if latent.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {latent.shape[1]} columns, but the flow has {self.n_features_in_}. Pass one for each."
            )
        standardised = _in_chunks(lambda chunk: self.layout_.inverse(self.parameters_, chunk), latent)
        return np.asarray(standardised * self._spreads + self._means)

    def sample(self, n_samples: int = 1, random_state: int | None = None) -> Array:
        """Draw rows from the fitted density.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, optional
            The seed of the draw.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows, with the training columns in their order.
        """
        check_is_fitted(self, "model_")
        require_number("n_samples", n_samples, 1, whole=True)
        latent = check_random_state(random_state).normal(size=(n_samples, self.n_features_in_))
        return self.inverse_transform(latent)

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
    def _means(self) -> Array:
        return np.array([column.mean for column in self.schema_.columns])

    @property
    def _spreads(self) -> Array:
        return np.array([column.spread for column in self.schema_.columns])

    @property
    def _log_volume(self) -> float:
        """What standardising adds to a log density."""
        return float(np.log(self._spreads).sum())

    def _standardised(self, X: Any) -> Array:
        rows = self._filled_rows(X)
        table = as_table(X)
        if table.shape[1] > self.n_features_in_:
            table = table[self.schema_.names]
        # A filled gap would pass for an observation, and pile density on the median.
        has_gaps = table.isna().any()
        if has_gaps.any():
            raise InputError(f"Column {has_gaps.idxmax()!r} has a missing value (NaN). Drop or complete those rows.")
        return np.asarray((rows - self._means) / self._spreads)

    def _log_density(self, standardised: Array) -> Array:
        mapped = self.layout_.forward(self.parameters_, standardised)
        return np.asarray(log_density(NUMPY, *mapped) - self._log_volume)


def _in_chunks(function: Callable[[Array], Array], rows: Array) -> Array:
    step = max(_CELLS_AT_ONCE // rows.shape[1], 1)
    return np.concatenate([function(rows[start : start + step]) for start in range(0, len(rows), step)])
