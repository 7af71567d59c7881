"""A kind of model is saved, proved and exported because a table names its exact class, and for no other reason."""

import dataclasses

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import mt_bench
from mt_bench.auditing.proofs.claim import Outcome
from mt_bench.auditing.proofs.models import FUNCTION_PROOFS, MODEL_PROOFS
from mt_bench.auditing.proofs.moves import input_signs
from mt_bench.constraints import Decreasing, Increasing
from mt_bench.errors import UnsupportedError
from mt_bench.exporting.scores import FUNCTION_EXPORTS, MODEL_EXPORTS
from mt_bench.models import codec, dense
from mt_bench.models.base import Encoded, Mean, Stacked, Weighted
from mt_bench.models.dense import Networks
from mt_bench.models.grid import Axis, Grid
from mt_bench.models.sloped import SlopeLimited
from mt_bench.objectives import SquaredError
from mt_bench.schema.encoder import Encoder

X = pd.DataFrame({"x": np.arange(10.0)})
DOUBLING = Networks((("relu", [np.array([[2.0]]), np.zeros(1)]),))


@pytest.fixture(scope="module")
def template():
    """A fitted model whose predictions are its scores. The tests put other models into it."""
    fitted = mt_bench.ConstantRegressor().fit(X, X.x).frozen()
    return dataclasses.replace(fitted, objective_=SquaredError(0.0, 1.0))


@pytest.fixture(scope="module")
def encoder(template):
    return Encoder(template.schema_, scaling="raw")


def verdict(template, model, direction=Increasing):
    fitted = dataclasses.replace(template, model_=model)
    return mt_bench.audit(fitted, X, [direction("x")]).verdict[0]


def exported_predictions(template, model):
    mt_bench.export(dataclasses.replace(template, model_=model), "m.onnx")
    return onnxruntime.InferenceSession("m.onnx").run(None, {"x": X.x.to_numpy()})[0]


def as_subclass(value):
    """The same value, in a subclass that even has the name and the module of the original."""
    kind = type(value)
    subclass = type(kind.__name__, (kind,), {"__module__": kind.__module__})
    return subclass(**{field.name: getattr(value, field.name) for field in dataclasses.fields(value)})


def nested_model(template, encoder, subclassed):
    """A grid inside slope limits inside a mean, with one of the parts turned into a subclass."""

    def build(value):
        return as_subclass(value) if type(value) is subclassed else value

    knots = np.array([0.0, 9.0])
    encoded = build(Encoded(build(encoder), build(DOUBLING)))
    grid = build(Grid(encoded, (build(Axis(0, knots)),)))
    limited = build(SlopeLimited(grid, 0, template.schema_.columns[0], knots, np.array([0.5, 0.5]), 0.0, 3.0))
    return build(Mean((limited,)))


@pytest.mark.parametrize("subclassed", [None, Mean, SlopeLimited, Grid, Axis, Encoded, Encoder, Networks])
def test_a_subclass_at_any_depth_inherits_no_proof(subclassed, template, encoder):
    model = nested_model(template, encoder, subclassed)
    assert verdict(template, model) == ("proved" if subclassed is None else "not refuted")


def test_a_subclass_inherits_no_export(template, encoder):
    np.testing.assert_allclose(exported_predictions(template, Encoded(encoder, DOUBLING)), 2 * X.x)
    for model in (as_subclass(Encoded(encoder, DOUBLING)), Encoded(encoder, as_subclass(DOUBLING))):
        with pytest.raises(UnsupportedError, match="no form"):
            exported_predictions(template, model)


def test_stacked_scores_keep_their_weight_in_an_export(template, encoder):
    model = Weighted((Stacked((Encoded(encoder, DOUBLING),)),), np.array([0.25]))
    np.testing.assert_allclose(exported_predictions(template, model), 0.5 * X.x)


@dataclasses.dataclass(frozen=True)
class Plane:
    slopes: np.ndarray

    def predict(self, inputs):
        return inputs @ self.slopes[:, None]


def prove_plane(plane, encoder, claim):
    return Outcome(bool((input_signs(encoder, claim) * plane.slopes >= 0).all()), "by its slopes")


def export_plane(graph, inputs, plane, weight):
    return [graph.affine(inputs.values, weight * plane.slopes[:, None], np.zeros(1))]


def test_a_new_kind_takes_one_line_in_each_of_three_tables(template, encoder, monkeypatch):
    model = Encoded(encoder, Mean((Plane(np.array([4.0])), DOUBLING)))
    monkeypatch.setitem(FUNCTION_PROOFS, Plane, prove_plane)
    monkeypatch.setitem(FUNCTION_EXPORTS, Plane, export_plane)
    assert verdict(template, model) == "not refuted"  # it is not yet known to be plain data

    monkeypatch.setattr(dense, "Plane", Plane, raising=False)
    monkeypatch.setitem(codec.HOMES, "Plane", "models.dense")
    assert verdict(template, model) == "proved"
    assert verdict(template, model, Decreasing) == "refuted"
    np.testing.assert_allclose(exported_predictions(template, model), 3 * X.x)


def test_every_kind_with_a_proof_or_an_export_can_be_saved_as_data():
    kinds = [*MODEL_PROOFS, *FUNCTION_PROOFS, *MODEL_EXPORTS, *FUNCTION_EXPORTS]
    assert [kind for kind in kinds if not codec.is_listed(kind)] == []
