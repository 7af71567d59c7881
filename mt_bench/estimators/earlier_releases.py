"""Reading the pickles of earlier releases: all of model format 1, and a user's own classes in format 2.

A pickle names each class by the module that it had, and holds the attributes that it had. All that is known about
those is here, so that the estimators need know nothing of their past.
"""

import importlib
import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

from mt_bench.constraints import Rule
from mt_bench.estimators import stored_names
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.table import TableEstimator
from mt_bench.models import codec
from mt_bench.models.base import Constant, Encoded, Model
from mt_bench.models.dense import Networks
from mt_bench.models.grid import Grid
from mt_bench.models.integral.flow import Flow, FlowLayout
from mt_bench.models.integral.network import IntegralNetworks
from mt_bench.models.mixture import Gaussians
from mt_bench.objectives import Ordinal, SquaredError
from mt_bench.objectives.log_loss import log_loss_for
from mt_bench.schema.encoder import encoder_for
from mt_bench.training.directions import directed_encoder
from mt_bench.training.sklearn_import import boosted_trees

State = dict[str, Any]  # an estimator's attributes

# Estimators and kinds of model are found by their names alone. These are the other classes that have moved.
_OTHER_HOMES = {
    "TableEstimator": "estimators.table",
    "ConstrainedEstimator": "estimators.base",
    "Regressor": "estimators.regressor",
    "Classifier": "estimators.classifier",
    "TrainingData": "training.data",
    "Method": "estimators.method",
    "Situation": "estimators.method",
    "Dimension": "estimators.space",
}
_RENAMED = {("mt_bench.networks.autoregressive", "Layout"): "FlowLayout"}
# Format 1 had no such options, and trained as these values do.
_FORMAT_1_OPTIONS = {"inputs": "plain", "n_settling": 0}


def unpickle(content: bytes) -> Any:
    return _Unpickler(io.BytesIO(content)).load()


def restore_class_options(model: Any) -> None:
    """Up to format 2, only the order of `classes_` told which class is positive, and how ordered ones rise."""
    if not isinstance(model, Classifier) or model.origin_ is None:
        return
    classes = model.classes_.tolist()
    if isinstance(model.objective_, Ordinal):
        model.order = model.order or tuple(classes)
    elif len(classes) == 2 and model.positive is None:
        model.positive = classes[1]


class _Unpickler(pickle._Unpickler):  # the one in Python, whose steps can be replaced, as joblib's also are
    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)

    def find_class(self, module: str, name: str) -> Any:
        if module == Rule.__module__:  # by its name alone, it would be taken for a lattice's Rule
            return super().find_class(module, name)
        name = _RENAMED.get((module, name), name)
        home = {**codec.HOMES, **stored_names.HOMES, **_OTHER_HOMES}.get(name)
        if module.startswith("mt_bench.") and home:
            return getattr(importlib.import_module(f"mt_bench.{home}"), name)
        return super().find_class(module, name)

    def load_build(self) -> None:
        """The step that gives an object its attributes. Inner objects come first."""
        instance, state = self.stack[-2:]  # type: ignore[attr-defined]
        if isinstance(instance, TableEstimator) and isinstance(state, dict):
            _upgrade(type(instance), state)
        super().load_build()  # type: ignore[misc]

    dispatch[pickle.BUILD[0]] = load_build


def _upgrade(kind: type[TableEstimator], state: State) -> None:
    if "classes_" in state and "threshold" not in state:  # up to format 2, the origin had these
        state |= {name: getattr(state.get("origin_"), name, None) for name in ("threshold", "favourable")}
    for option, value in _FORMAT_1_OPTIONS.items():
        if hasattr(kind, option):
            state.setdefault(option, value)
    if "constraints_" in state and "objective_" not in state:
        _add_objective(state)
    if "history_" in state and "model_" not in state:
        _add_model(kind, state)


def _add_objective(state: State) -> None:
    state["missed_bounds_"] = []
    if "classes_" in state:
        state["objective_"] = log_loss_for(len(state["classes_"]))
    else:
        state["objective_"] = SquaredError(state.pop("label_mean_"), state.pop("label_spread_"))


def _add_model(kind: type, state: State) -> None:
    """Format 1 kept each method's own attributes in the place of `model_`. A user's own method has none of these."""
    stems = [base.__name__.removesuffix("Regressor").removesuffix("Classifier") for base in kind.__mro__]
    build = next((_MODELS[stem] for stem in stems if stem in _MODELS), None)
    if build is not None:
        with suppress(KeyError):  # its fit was cut short before it had learnt anything
            state["model_"] = build(state)


def _network(state: State) -> Model:
    encoder = encoder_for(state["schema_"], state.get("scaling", "standard"))
    return Encoded(encoder, Networks(((state["activation"], state.pop("weights_")),)))


def _learner(state: State, scaling: Any, *, named: bool) -> Model:
    from mt_bench.estimators.learners import as_model  # it imports much of scikit-learn

    return Encoded(
        encoder_for(state["schema_"], scaling), as_model(state["estimator_"], state["objective_"], named=named)
    )


def _moving_targets(state: State) -> Model:
    if state["estimator"] is None:
        return _network(state)
    return _learner(state, state["scaling"], named=isinstance(state["estimator"], str))


def _rearranged(state: State) -> Model:
    learner: Any = _learner(state, state["_scaling"], named=isinstance(state["estimator"], str))
    return Grid(learner, tuple(state["axes_"]))


def _adaptive(state: State) -> Encoded:
    return Encoded(state["encoder_"], Networks(tuple(state.pop("members_"))))


def _trees(state: State) -> Model:
    return Encoded(directed_encoder(state["schema_"], state["constraints_"]), boosted_trees(state["booster_"]))


def _flow(state: State) -> Flow:
    layout = state.pop("layout_")
    return Flow(FlowLayout(layout.spans, layout.shared), state.pop("parameters_"))


def _mixture(state: State) -> Gaussians:
    mixture = state["mixture_"]
    return Gaussians(mixture.weights_, mixture.means_, mixture.precisions_cholesky_)


_MODELS: dict[str, Callable[[State], Any]] = {
    "AdaptiveMovingTargets": _adaptive,
    "Constant": lambda state: Constant(state.pop("score_")),
    "Guaranteed": lambda state: Grid(_adaptive(state), tuple(state["axes_"]), fused=True),
    "Lattice": lambda state: state.pop("lattice_"),
    "Linear": lambda state: _learner(state, state["scaling"], named=True),
    "MLP": _network,
    "Mixture": _mixture,
    "MonotonicFlow": _flow,
    "MovingTargets": _moving_targets,
    "Rearranged": _rearranged,
    "SBR": _network,
    "Trees": _trees,
    "UMNN": lambda state: IntegralNetworks(state.pop("terms_"), tuple(state.pop("networks_"))),
}
