"""Networks that integrate a positive network (Wehenkel and Louppe, 2019), and their concave forms (Zijing Ou)."""

from collections.abc import Sequence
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
from mt_bench.estimators.support import Support, SupportTable
from mt_bench.estimators.table import Report
from mt_bench.methods.umnn import training
from mt_bench.models.integral import network as integral
from mt_bench.models.integral.network import IntegralNetworks
from mt_bench.models.integral.quadrature import QUADRATURES, Quadrature
from mt_bench.models.integral.terms import Terms
from mt_bench.training.data import TrainingData, require_one_output
from mt_bench.training.dense_inputs import dense_encoder
from mt_bench.training.stopping import IS_KEPT
from mt_bench.training.tensorflow import integrand
from mt_bench.training.tensorflow.annealing import anneal
from mt_bench.training.tensorflow.loop import Trainer

_SMALL = 2000  # labelled rows
_LARGE = 10_000
_ROWS_SEEN = 1_300_000  # over all epochs, by default


@estimator_dataclass
class _UMNN(ConstrainedEstimator):
    """The options and the training of integral networks.

    Parameters
    ----------
    quadrature : {"trapezoid", "clenshaw-curtis"}, default="trapezoid"
        With "trapezoid" the integrand is linear between fixed knots and is integrated exactly, so the shapes are
        guaranteed for all inputs. "clenshaw-curtis" moves its nodes with the input. It is slower, and **keeps shapes
        only up to quadrature error**.
    hidden : list of int, default=(64, 64)
        The width of each hidden layer in the network of the unconstrained features.
    n_networks : int, optional
        How many networks are averaged, each with its own held-out rows. `history_` lists their epochs in turn. The
        default is 5 below 2,000 labelled rows, and else 1.
    learning_rate : float, default=0.01
        Adam's first rate. It falls to 0 at `max_epochs`, and halves when progress stalls.
    weight_decay : float, optional
        The decoupled decay of the `hidden` network. The default is 1 for a classifier, and 0 for a regressor.
    batch_size : int, optional
        The number of rows in one step. The default is 32, 128 from 2,000 training rows, and 256 from 10,000.
    max_epochs : int, optional
        The most passes over the training rows. The default makes about 1.3 million rows in all, in 10 to 300 epochs.
    patience : int, default=30
        A network stops after this many epochs with no lower loss on its held-out rows, and its best epoch is kept.
    validation_fraction : float, default=0.2
        The share of the rows that each network holds out, up to 0.9.

    Attributes
    ----------
    terms_ : Terms
        The integrals that the constraints call for, with their ranges, and the encoding of the free features.
    networks_ : list of list of ndarray
        The parameters of each network.
    """

    support: ClassVar[SupportTable] = {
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
        # Nodes that move with the input keep a shape only up to quadrature error. An order has no nodes.
        support = super().support_of(constraint)
        is_exact = self.quadrature == "trapezoid" or isinstance(constraint, Ordered)
        return "encouraged" if support == "guaranteed" and not is_exact else support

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
        n_networks = self.n_networks or (5 if len(data) < _SMALL else 1)
        for _ in range(n_networks):
            train, held_out = data.hold_out(self.validation_fraction, rng)
            self._add_network(train, held_out, rng, report)

    def _add_network(
        self, train: TrainingData, held_out: TrainingData, rng: np.random.Generator, report: Report
    ) -> None:
        offset = train.objective.intercept(train.targets, train.weights)
        per_row, constants = self.terms_.arrays(train.unfilled, np.float32)
        levels = training.starting_levels(per_row, train.targets)
        initial = training.initial_parameters(self.terms_, self.hidden, float(offset[0]), levels, rng)
        trainer = Trainer(
            training.SupervisedIntegral(train.objective.for_graphs),
            initial,
            rng,
            batch_size=self.batch_size or _default_batch_size(len(train)),
            rates=self.learning_rate,
            decays=integrand.decays(initial, len(self.hidden), self._chosen_weight_decay()),
            constants=constants,
        )
        held_out_arrays = self.terms_.arrays(held_out.unfilled)
        earlier_networks = self.networks_

        def end_epoch(network: list[Array], loss: float, loss_to_beat: float) -> float:
            self.model_ = IntegralNetworks(self.terms_, (*earlier_networks, network))
            held_out_loss = held_out.loss(integral.predict(network, *held_out_arrays))
            figures = {"network": len(earlier_networks), "loss": loss, "holdout_loss": held_out_loss}
            report(figures | {IS_KEPT: held_out_loss < loss_to_beat})
            return held_out_loss

        max_epochs = self.max_epochs or int(np.clip(_ROWS_SEEN // len(train), 10, 300))
        arrays = {**per_row, "targets": train.targets, "weight": train.weights}
        best = anneal(trainer, arrays, end_epoch, max_epochs, self.patience)
        self.model_ = IntegralNetworks(self.terms_, (*earlier_networks, best))

    def _chosen_weight_decay(self) -> float:
        if self.weight_decay is not None:
            return self.weight_decay
        # Class labels are noisy by nature, while decay would keep a regressor from fitting precise labels.
        return 1.0 if self.objective_.classifies else 0.0

    @property
    def terms_(self) -> Terms:
        return self.model_.terms

    @property
    def networks_(self) -> list[list[Array]]:
        return list(self.model_.networks)


def _default_batch_size(n_rows: int) -> int:
    if n_rows < _SMALL:
        return 32
    return 128 if n_rows < _LARGE else 256


@estimator_dataclass
class UMNNRegressor(Regressor, _UMNN):
    """A network whose slope or curvature in each constrained feature is a positive network, integrated.

    Directions, orders and curvature then hold for all inputs, by construction. It refuses `within`, and constraints on
    two features or on a population. Unlabelled rows are not trained on. Training needs TensorFlow, and prediction
    does not.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import UMNNRegressor
    >>> from mt_bench.constraints import Concave, Increasing
    >>> X = np.linspace(1, 9, 100)[:, None]
    >>> model = UMNNRegressor(constraints=[Increasing(0), Concave(0)], hidden=[4], n_networks=1, random_state=0)
    >>> model.fit(X, np.log2(X[:, 0])).predict([[2.0], [4.0], [8.0]]).round().tolist()
    [1.0, 2.0, 3.0]
    """


@estimator_dataclass
class UMNNClassifier(Classifier, _UMNN):
    """An integral network for two classes, whose output is the log-odds.

    It works as `UMNNRegressor` does. Curvature does not survive the sigmoid, and so needs `scale="logit"`.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import UMNNClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 10, 100)[:, None]
    >>> model = UMNNClassifier(constraints=[Increasing(0)], hidden=[4], n_networks=1, max_epochs=30, random_state=0)
    >>> model.fit(X, X[:, 0] > 6).predict([[4.0], [8.0]]).tolist()
    [False, True]
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
