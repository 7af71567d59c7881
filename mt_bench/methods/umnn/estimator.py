"""Networks that integrate a positive network (Wehenkel and Louppe, 2019), and their concave forms (Zijing Ou)."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint, Ordered
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.engines.tensorflow.annealing import anneal
from mt_bench.engines.tensorflow.loop import Trainer
from mt_bench.errors import UnsupportedError, require_choice
from mt_bench.methods.common.annealed_options import check_training
from mt_bench.methods.common.estimator import Classifier, ConstrainedEstimator, Regressor, Report, Support
from mt_bench.methods.common.network_options import default_row_loss
from mt_bench.methods.common.training_data import TrainingData, to_scores
from mt_bench.models.integral import integrand
from mt_bench.models.integral import network as integral
from mt_bench.models.integral.quadrature import QUADRATURES, Quadrature
from mt_bench.models.integral.terms import Terms

_SMALL = 2000  # labelled rows
_ROWS_SEEN, _EPOCHS = 1_300_000, (10, 300)  # the default length of training
_PREDICTION_ROWS = 8192


class _UMNN(ConstrainedEstimator):
    support: ClassVar[Mapping[type[Constraint], Support]] = {
        Monotonic: "guaranteed",
        Curved: "guaranteed",
        Ordered: "guaranteed",
    }

    def __init__(
        self,
        *,
        constraints: Sequence[Constraint] | None = None,
        quadrature: Quadrature = "trapezoid",
        hidden: Sequence[int] = (64, 64),
        n_networks: int | None = None,
        learning_rate: float = 1e-2,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        max_epochs: int | None = None,
        patience: int = 30,
        validation_fraction: float = 0.2,
        random_state: int | None = None,
    ) -> None:
        self.constraints = constraints
        self.quadrature = quadrature
        self.hidden = hidden
        self.n_networks = n_networks
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def support_of(self, constraint: Constraint) -> Support:
        """Nodes that move with the input keep a shape only up to quadrature error. An order has no nodes."""
        support, exact = super().support_of(constraint), self.quadrature == "trapezoid"
        return "encouraged" if support == "guaranteed" and not (exact or isinstance(constraint, Ordered)) else support

    def _check(self, data: TrainingData) -> None:
        require_choice("quadrature", self.quadrature, QUADRATURES)
        check_training(self, automatic=("n_networks", "weight_decay", "batch_size", "max_epochs"))
        if data.n_classes > 2:
            raise UnsupportedError(
                f"Only binary classification is supported. The target has {data.n_classes} classes, and an integral "
                "network has one output. Merge the classes into two, or use another method."
            )
        for constraint in self._shapes:
            if isinstance(constraint, Monotonic | Curved) and np.isfinite(constraint.domain).any():
                raise UnsupportedError(
                    f"An integral network has one shape along a whole feature, so it cannot honour {constraint}. "
                    "Remove `within`, or use Moving Targets or SBR."
                )
            if isinstance(constraint, Curved) and data.n_classes and not constraint.on_logit:
                raise UnsupportedError(
                    f"An integral network cannot honour {constraint} on a probability, because curvature does not "
                    "survive the sigmoid. Declare it with scale='logit', or use Moving Targets or SBR."
                )

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data = data.labelled()
        self.terms_ = Terms(self._shapes, self.schema_, self.quadrature)
        self.networks_: list[list[Array]] = []
        for _ in range(self.n_networks or (5 if len(data) < _SMALL else 1)):
            self._add_network(*data.hold_out(self.validation_fraction, rng), rng, report)

    def _add_network(self, train: TrainingData, held: TrainingData, rng: np.random.Generator, report: Report) -> None:
        offset = to_scores(np.average(train.targets, axis=0, weights=train.weights), train.n_classes)
        per_row, shared = self.terms_.arrays(train.rows, np.float32)
        levels = integral.starting_levels(per_row, train.targets)
        initial = integral.initial_parameters(self.terms_, self.hidden, float(offset[0]), levels, rng)
        batch_size = self.batch_size or (32 if len(train) < _SMALL else 128 if len(train) < 5 * _SMALL else 256)
        # Class labels are noisy by nature, while decay would keep a regressor from fitting precise labels.
        decay = (1.0 if train.n_classes else 0.0) if self.weight_decay is None else self.weight_decay
        trainer = Trainer(
            integral.SupervisedIntegral(default_row_loss(train)),
            initial,
            rng,
            batch_size=batch_size,
            rates=self.learning_rate,
            decays=integrand.decays(initial, len(self.hidden), decay),
            constants=shared,
        )
        held_arrays = self.terms_.arrays(held.rows)
        self.networks_.append(initial)

        def assess(parameters: list[Array], loss: float) -> float:
            self.networks_[-1] = parameters
            held_loss = held.loss(integral.predict(parameters, *held_arrays))
            report({"network": len(self.networks_) - 1, "loss": loss, "holdout_loss": held_loss})
            return held_loss

        max_epochs = self.max_epochs or int(np.clip(_ROWS_SEEN // len(train), *_EPOCHS))
        arrays = {**per_row, "targets": train.targets, "weight": train.weights}
        self.networks_[-1] = anneal(trainer, arrays, assess, max_epochs, self.patience)

    def _scores(self, rows: Array) -> Array:
        scores = np.zeros((len(rows), 1))
        for start in range(0, len(rows), _PREDICTION_ROWS):
            arrays = self.terms_.arrays(rows[start : start + _PREDICTION_ROWS])
            for parameters in self.networks_:
                scores[start : start + _PREDICTION_ROWS] += integral.predict(parameters, *arrays)
        return scores / len(self.networks_)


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


class UMNNClassifier(Classifier, _UMNN):
    """The binary classifier that matches `UMNNRegressor`. Curvature needs `scale="logit"`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
