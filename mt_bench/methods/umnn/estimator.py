"""Networks that integrate a positive network (Wehenkel and Louppe, 2019), and their concave forms (Zijing Ou)."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Ordered
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.errors import UnsupportedError, require_choice
from mt_bench.estimators.annealed_options import check_training
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import Support
from mt_bench.estimators.table import Report
from mt_bench.methods.umnn import training
from mt_bench.models.integral import network as integral
from mt_bench.models.integral.network import IntegralNetworks
from mt_bench.models.integral.quadrature import QUADRATURES, Quadrature
from mt_bench.models.integral.terms import Terms
from mt_bench.training.data import TrainingData, require_one_output
from mt_bench.training.dense_inputs import dense_encoder
from mt_bench.training.tensorflow import integrand
from mt_bench.training.tensorflow.annealing import anneal
from mt_bench.training.tensorflow.loop import Trainer

_SMALL = 2000  # labelled rows
_ROWS_SEEN, _EPOCHS = 1_300_000, (10, 300)  # the default length of training


@estimator_dataclass
class _UMNN(ConstrainedEstimator):
    support: ClassVar[Mapping[type[Constraint], Support]] = {
        Monotonic: "guaranteed",
        Curved: "guaranteed",
        Ordered: "guaranteed",
    }
    learns_states = True
    keeps_guarantees_if_stopped = True
    model_: IntegralNetworks = field(init=False)

    constraints: Sequence[Constraint] | None = None
    quadrature: Quadrature = "trapezoid"
    hidden: Sequence[int] = (64, 64)
    n_networks: int | None = None
    learning_rate: float = 1e-2
    weight_decay: float | None = None
    batch_size: int | None = None
    max_epochs: int | None = None
    patience: int = 30
    validation_fraction: float = 0.2
    random_state: int | None = None

    def support_of(self, constraint: Constraint) -> Support:
        """Nodes that move with the input keep a shape only up to quadrature error. An order has no nodes."""
        support, exact = super().support_of(constraint), self.quadrature == "trapezoid"
        return "encouraged" if support == "guaranteed" and not (exact or isinstance(constraint, Ordered)) else support

    def _check(self, data: TrainingData) -> None:
        require_choice("quadrature", self.quadrature, QUADRATURES)
        check_training(self, automatic=("n_networks", "weight_decay", "batch_size", "max_epochs"))
        require_one_output(data, "an integral network")
        for constraint in self._shapes:
            if isinstance(constraint, Monotonic | Curved) and np.isfinite(constraint.domain).any():
                raise UnsupportedError(
                    f"An integral network has one shape along a whole feature, so it cannot honour {constraint}. "
                    "Remove `within`, or use Moving Targets or SBR."
                )
            if isinstance(constraint, Curved) and data.objective.classifies and not constraint.on_logit:
                raise UnsupportedError(
                    f"An integral network cannot honour {constraint} on a probability, because curvature does not "
                    "survive the sigmoid. Declare it with scale='logit', or use Moving Targets or SBR."
                )

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data = data.labelled()
        encoder = dense_encoder(self.schema_, data.unfilled, self._shapes, "robust")
        self.model_ = IntegralNetworks(Terms.of(self._shapes, self.schema_, self.quadrature, encoder), ())
        for _ in range(self.n_networks or (5 if len(data) < _SMALL else 1)):
            self._add_network(*data.hold_out(self.validation_fraction, rng), rng, report)

    def _add_network(self, train: TrainingData, held: TrainingData, rng: np.random.Generator, report: Report) -> None:
        offset = train.objective.intercept(train.targets, train.weights)
        per_row, shared = self.terms_.arrays(train.unfilled, np.float32)
        levels = training.starting_levels(per_row, train.targets)
        initial = training.initial_parameters(self.terms_, self.hidden, float(offset[0]), levels, rng)
        batch_size = self.batch_size or (32 if len(train) < _SMALL else 128 if len(train) < 5 * _SMALL else 256)
        # Class labels are noisy by nature, while decay would keep a regressor from fitting precise labels.
        decay = (1.0 if train.objective.classifies else 0.0) if self.weight_decay is None else self.weight_decay
        trainer = Trainer(
            training.SupervisedIntegral(train.objective.for_graphs),
            initial,
            rng,
            batch_size=batch_size,
            rates=self.learning_rate,
            decays=integrand.decays(initial, len(self.hidden), decay),
            constants=shared,
        )
        held_arrays = self.terms_.arrays(held.unfilled)
        earlier = self.networks_

        def assess(parameters: list[Array], loss: float) -> float:
            self.model_ = IntegralNetworks(self.terms_, (*earlier, parameters))
            held_loss = held.loss(integral.predict(parameters, *held_arrays))
            report({"network": len(earlier), "loss": loss, "holdout_loss": held_loss})
            return held_loss

        max_epochs = self.max_epochs or int(np.clip(_ROWS_SEEN // len(train), *_EPOCHS))
        arrays = {**per_row, "targets": train.targets, "weight": train.weights}
        self.model_ = IntegralNetworks(
            self.terms_, (*earlier, anneal(trainer, arrays, assess, max_epochs, self.patience))
        )

    @property
    def terms_(self) -> Terms:
        return self.model_.terms

    @property
    def networks_(self) -> list[list[Array]]:
        return list(self.model_.networks)


@estimator_dataclass
class UMNNRegressor(Regressor, _UMNN):
    """A network whose slope or curvature in each constrained feature is a positive network, integrated.

    With `quadrature="trapezoid"` the integrand is linear between fixed knots and is integrated exactly, so every
    shape holds for all inputs. "clenshaw-curtis" moves its nodes with the input, and keeps shapes only up to
    quadrature error. The model is the mean of `n_networks` networks, each stopped on its own held-out rows.
    Options left as None are chosen from the number of rows and the kind of target.

    >>> from mt_bench.constraints import Concave, Increasing
    >>> X = np.linspace(1, 9, 50)[:, None]
    >>> model = UMNNRegressor(constraints=[Increasing(0), Concave(0)], random_state=0).fit(X, np.log(X[:, 0]))
    >>> first, second = np.diff(model.predict([[-50], [0], [50]]))
    >>> bool(first >= second >= 0)
    True
    """


@estimator_dataclass
class UMNNClassifier(Classifier, _UMNN):
    """The binary classifier that matches `UMNNRegressor`. Curvature needs `scale="logit"`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
