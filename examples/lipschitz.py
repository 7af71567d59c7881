"""A plug-in: the Lipschitz monotonic network of Nolte, Kitouni and Williams, from their package monotonicnetworks.

    pip install torch monotonicnetworks
    mt-bench run --tasks field --methods examples/lipschitz.py:Lipschitz --profile standard --against reports/field

No slope of the inner network exceeds 1, so adding each constrained input to its output makes the sum monotone.
"""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import monotonicnetworks as lmn
import numpy as np
import torch
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

_BATCH_SIZE = 256
_N_CHECKS = 30  # how often training looks at the held-out loss, and lowers its rate


class _Network(torch.nn.Module):
    def __init__(self, signs: Sequence[int], width: int) -> None:
        super().__init__()
        # A learnt positive scale for each input keeps the directions, and spares us a search for the slope's bound.
        self.log_scales = torch.nn.Parameter(torch.full((len(signs),), -1.0))
        bounded = torch.nn.Sequential(
            lmn.LipschitzLinear(len(signs), width, kind="one-inf"),
            lmn.GroupSort(width // 2),
            lmn.LipschitzLinear(width, width, kind="inf"),
            lmn.GroupSort(width // 2),
            lmn.LipschitzLinear(width, 1, kind="inf"),
        )
        self.monotone = lmn.MonotonicWrapper(bounded, 1.0, list(signs))

    def forward(self, inputs: Any) -> Any:
        return self.monotone(inputs * self.log_scales.exp())[:, 0]


class _Lipschitz(BaseEstimator):
    """Like the other rivals, it averages five networks, each stopped by the fold that it leaves out."""

    search_space: ClassVar = {"width": [16, 32, 64], "learning_rate": (0.003, 0.1)}

    def __init__(
        self,
        monotonic_cst: Sequence[int] | None = None,  # mt-bench sets this to a sign for each column
        width: int = 32,
        learning_rate: float = 0.03,
        n_epochs: int = 30,
        random_state: int | None = None,
    ) -> None:
        self.monotonic_cst = monotonic_cst
        self.width = width
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.random_state = random_state

    def _train(self, X: Any, labels: Any, loss: Any) -> Self:
        torch.set_num_threads(1)
        torch.manual_seed(self.random_state or 0)
        ranks = QuantileTransformer(n_quantiles=min(len(X), 200), subsample=None)
        self.scaler_ = make_pipeline(ranks, StandardScaler()).fit(np.asarray(X))
        inputs = self._inputs(X).float()
        targets = torch.tensor(labels, dtype=torch.float32)
        self.members_ = []
        for train, held_out in KFold(5, shuffle=True, random_state=self.random_state).split(inputs):
            self.members_.append(self._fit_fold(inputs, targets, loss, torch.tensor(train), torch.tensor(held_out)))
        return self

    def _fit_fold(self, inputs: Any, targets: Any, loss: Any, train: Any, held_out: Any) -> dict[str, Any]:
        """Return the best weights, and not the network, because the package's layers do not pickle."""
        network = self._network()
        steps_per_check = max(self.n_epochs * len(train) // _BATCH_SIZE // _N_CHECKS, 10)
        optimiser = torch.optim.Adam(network.parameters(), self.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _N_CHECKS)
        lowest_loss = np.inf
        best_weights = network.state_dict()
        for _ in range(_N_CHECKS):
            for batch in train[torch.randint(len(train), (steps_per_check, _BATCH_SIZE))]:
                optimiser.zero_grad()
                loss(network(inputs[batch]), targets[batch]).backward()
                optimiser.step()
            schedule.step()
            with torch.no_grad():
                held_out_loss = float(loss(network(inputs[held_out]), targets[held_out]))
            if held_out_loss < lowest_loss:
                lowest_loss = held_out_loss
                best_weights = copy.deepcopy(network.state_dict())
        return best_weights

    def _network(self) -> _Network:
        signs = [0] * self.scaler_.n_features_in_ if self.monotonic_cst is None else self.monotonic_cst
        return _Network(signs, self.width)

    def _inputs(self, X: Any) -> Any:
        return torch.tensor(self.scaler_.transform(np.asarray(X, float)))

    def _scores(self, X: Any) -> Any:
        network = self._network().double()
        inputs = self._inputs(X)
        scores = []
        with torch.no_grad():
            for weights in self.members_:
                network.load_state_dict(weights)
                scores.append(network(inputs).numpy())
        return np.mean(scores, axis=0)


class LipschitzRegressor(RegressorMixin, _Lipschitz):
    """A Lipschitz monotonic network."""

    def fit(self, X: Any, y: Any) -> Self:
        self.mean_ = np.mean(y)
        self.spread_ = np.std(y) or 1.0
        return self._train(X, (np.asarray(y) - self.mean_) / self.spread_, torch.nn.functional.mse_loss)

    def predict(self, X: Any) -> Any:
        return self.mean_ + self.spread_ * self._scores(X)


class LipschitzClassifier(ClassifierMixin, _Lipschitz):
    """A Lipschitz monotonic network for two classes."""

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError("This network takes two classes.")
        return self._train(X, codes, torch.nn.functional.binary_cross_entropy_with_logits)

    def predict_proba(self, X: Any) -> Any:
        probability = expit(self._scores(X))
        return np.column_stack([1 - probability, probability])

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
