"""Beyond the training rows, a constrained column's curve keeps its latest slope."""

import numpy as np
import pytest

from mt_bench import MonotoneNetworkRegressor, audit
from mt_bench.constraints import Decreasing, Increasing
from mt_bench.models.lookup import Cells, LookupNetwork
from mt_bench.training.lookup_extrapolation import Extrapolation

KNOTS = np.array([-2.0, 0, 1, 2, 3, 4, 6])


def extrapolated(values, sign):
    """The curve of one input, which is its square from 0 to 4 and flat beyond."""
    cells = Cells(np.array([0, 8]), np.array([7]), np.append(KNOTS, 0), np.array([-1]))
    table = np.append(KNOTS.clip(0, 4) ** 2, [7, 0])[:, None]  # a gap's line, and the spare one
    network = LookupNetwork([table, np.zeros(1), np.ones((1, 1)), np.zeros(1)], (1,))
    extrapolation = Extrapolation.of(cells, np.array(values)[:, None], np.array([sign]))
    return extrapolation.applied_to(network).weights[0].ravel().tolist()


def test_a_curve_runs_on_with_its_slope_over_a_stretch_as_long():
    assert extrapolated([0, np.nan, 4], 1) == [0 - (4 - 0), 0, 1, 4, 9, 16, 16 + (16 - 4), 7, 0]


def test_a_free_input_and_a_piece_with_training_rows_stay_as_trained():
    assert extrapolated([0, 4], 0) == [0, 0, 1, 4, 9, 16, 16, 7, 0]
    assert extrapolated([0, 5], 1) == [-4, 0, 1, 4, 9, 16, 16, 7, 0]


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
def test_a_steepening_trend_is_followed_further_and_nothing_changes_within_the_data(sign, monkeypatch):
    X = np.linspace(-1, 1, 100)[:, None]
    beyond = np.array([[-1.5], [1.5]])
    constraints = [Increasing(0, (-3, 3)) if sign > 0 else Decreasing(0, (-3, 3))]

    def fitted():
        model = MonotoneNetworkRegressor(constraints=constraints, recipes=["smooth"], n_folds=2, random_state=0)
        return model.fit(X, sign * X[:, 0] ** 3)

    model = fitted()
    monkeypatch.setattr(Extrapolation, "applied_to", lambda _, network: network)
    as_trained = fitted()
    assert model.predict(X).tolist() == as_trained.predict(X).tolist()
    errors, errors_as_trained = (np.abs(m.predict(beyond) - sign * beyond[:, 0] ** 3) for m in (model, as_trained))
    assert (errors < errors_as_trained).all()
    assert audit(model, X, decide=True)["verdict"].tolist() == ["proved"]
