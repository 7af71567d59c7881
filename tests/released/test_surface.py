"""A program that follows a release's manual keeps working. The fixtures may not change."""

import importlib
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.isotonic import IsotonicRegression

import mt_bench
from mt_bench.cli import main

RELEASED = json.loads((Path(__file__).with_name("75ea007") / "surface.json").read_text())
# The recording has every member whose name starts with a letter. The manual never showed these.
INTERNAL = {"fit_part", "in_units_of", "join", "learns_states", "teach", "warm_up"}


def breaks(old, new):
    """The ways in which a call with the `old` arguments could fail with the `new` ones."""
    by_name, names = {argument["name"]: argument for argument in new}, [argument["name"] for argument in old]
    for at, argument in enumerate(old):
        if (now := by_name.get(argument["name"])) is None:
            yield f"{argument['name']} is gone"
        elif argument["kind"] != "KEYWORD_ONLY" and (now["kind"] != argument["kind"] or new.index(now) != at):
            yield f"{argument['name']} has moved"
        elif now["required"] > argument["required"]:
            yield f"{argument['name']} has lost its default"
    yield from (f"{a['name']} is new and required" for a in new if a["required"] and a["name"] not in names)


def test_every_name_takes_its_arguments(record):
    problems = []
    for path, members in RELEASED["python"].items():
        module, _, name = path.rpartition(".")
        today = record.describe(getattr(importlib.import_module(module), name))
        for member in members.keys() - INTERNAL:
            problems += [f"{path}.{member}: {why}" for why in breaks(members[member], today[member])]
    assert problems == []


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_flag_is_taken_as_before(command, record):
    old, new = RELEASED["flags"][command], record.flags_of(command)
    assert {flag: new[flag]["nargs"] for flag in old} == {flag: old[flag]["nargs"] for flag in old}
    assert {flag for flag in new if new[flag]["required"]} <= {flag for flag in old if old[flag]["required"]}
    assert [
        flag for flag in old if new[flag]["choices"] and set(old[flag]["choices"]) - set(new[flag]["choices"])
    ] == []


def test_every_entry_point_takes_its_parameters(root):
    today = yaml.safe_load((root / "MLproject").read_text())["entry_points"]
    assert all(set(names) <= set(today[name]["parameters"]) for name, names in RELEASED["entry_points"].items())


def test_every_task_and_method_is_listed(capsys):
    assert main(["list"]) == 0
    assert {*RELEASED["tasks"], *RELEASED["methods"]} <= set(re.findall(r"[\w-]+", capsys.readouterr().out))


def test_every_parameter_can_be_set(capsys):
    settings = [f"{method}.{name}=1" for method, names in RELEASED["methods"].items() for name in names]
    # Settings are checked in order, so only a name that is known gets past to the last, which is not.
    assert main(["run", "--set", *settings, "trees.never_a_parameter=1"]) == 2
    assert "never_a_parameter" in capsys.readouterr().err


def test_a_method_written_as_the_released_manual_says_works():
    from mt_bench.constraints import Increasing
    from mt_bench.methods import Classifier, Regressor

    class Isotonic:
        support = {Increasing: "guaranteed"}  # noqa: RUF012

        def __init__(self, *, constraints=None):
            self.constraints = constraints

        def _check(self, data):
            assert data.n_classes == (2 if isinstance(self, Classifier) else 0)

        def _fit(self, data, rng, report):
            data = data.labelled()
            self.curve_ = IsotonicRegression(out_of_bounds="clip").fit(data.rows, data.targets[:, 0], data.weights)
            report({"loss": data.loss(self._scores(data.rows))})

        def _scores(self, rows):
            return self.curve_.predict(rows)[:, np.newaxis]

    class IsotonicRegressor(Isotonic, Regressor):
        pass

    class IsotonicClassifier(Isotonic, Classifier):
        pass

    X, constraints = pd.DataFrame({"dose": [0.0, 1.0, 2.0, 3.0]}), [Increasing("dose")]
    model = IsotonicRegressor(constraints=constraints).fit(X, [0.0, 4.0, 2.0, 6.0])
    np.testing.assert_allclose(model.predict(X), [0, 3, 3, 6], atol=1e-12)
    assert model.history_ == [{"step": 0, "loss": pytest.approx(0.1)}]
    assert mt_bench.audit(model, X).max_violation[0] == 0
    logits = np.array([0, 0.5, 0.5, 1])
    probabilities = IsotonicClassifier(constraints=constraints).fit(X, ["a", "b", "a", "b"]).predict_proba(X)
    np.testing.assert_allclose(probabilities[:, 1], 1 / (1 + np.exp(-logits)))
