"""Without a method's name, `fit` gives up no guarantee, and each way out that a refusal names does work."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench.cli import main
from mt_bench.constraints import DIDI, Bounded, ClassBalance, Concave, Increasing, Interactions, Slope
from mt_bench.errors import InputError
from mt_bench.workflows.fit.fitter import Fitter


@dataclass(frozen=True)
class Steeply(Increasing):
    """A user's own class, which may ask for more than its base."""

    def compile(self, anchors, schema, sampling):
        return super().compile(anchors, schema, sampling)


@pytest.fixture
def policies():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(18, 80, 400), "bm": rng.integers(20, size=400)})
    table["sex"] = rng.choice(["f", "m"], 400)
    table["claims"] = rng.poisson(np.exp(0.08 * table["bm"] - ((table["age"] - 40) / 30) ** 2))
    table["claimed"] = np.where(table["claims"] > 0, "yes", "no")
    table.to_csv("policies.csv", index=False)
    return table


@pytest.fixture
def choice(policies, monkeypatch):
    """Gives the method that `fit` would train."""
    monkeypatch.setattr(Fitter, "run", lambda fitter: fitter.chosen)

    def choose(target, *constraints, **options):
        return mt_bench.fit(policies, target, features=["age", "bm", "sex"], constraints=constraints, **options)

    return choose


RISING = Increasing("bm")
CONCAVE = Concave("age")


@pytest.mark.parametrize(
    ("target", "objective", "declared", "changes", "accepted", "other"),
    [
        (
            "claimed",
            None,
            [CONCAVE],
            'with scale="logit" for Concave(age)',
            [Concave("age", scale="logit")],
            "mt-adaptive",
        ),
        (
            "claims",
            "poisson",
            [CONCAVE],
            'with scale="log" for Concave(age)',
            [Concave("age", scale="log")],
            "mt-adaptive",
        ),
        ("claims", None, [Bounded(0), CONCAVE], "without Bounded(at least 0)", [CONCAVE], "mt-adaptive"),
        ("claims", None, [Steeply("age")], "without Steeply(age)", [], "mt-adaptive"),
        ("claimed", None, [ClassBalance()], "without ClassBalance", [], "mt"),
        # No other method takes quantiles with a curvature, or Interactions at all.
        ("claims", "quantile", [Bounded(0), CONCAVE], "without Bounded(at least 0)", [CONCAVE], None),
        ("claims", None, [Interactions([]), Bounded(0)], "without Bounded(at least 0)", [Interactions([])], None),
        (
            "claimed",
            None,
            [CONCAVE, Slope("bm", 0, 1)],
            'with scale="logit" for Concave(age), and without Slope(bm, 0 to 1)',
            [Concave("age", scale="logit")],
            "mt-adaptive",
        ),
    ],
)
def test_a_refusal_names_what_works(choice, target, objective, declared, changes, accepted, other):
    messages = []
    for method in (None, "blend"):
        with pytest.raises(InputError) as refused:
            choice(target, RISING, *declared, objective=objective, method=method)
        messages.append(str(refused.value))
    message = messages[0]
    assert messages[1] == message
    assert changes in message
    assert "Use " not in message
    assert choice(target, RISING, *accepted, objective=objective).choice.label == "blend"
    if other:
        assert f"--method {other} takes" in message
        assert choice(target, RISING, *declared, objective=objective, method=other).choice.label == other
    else:
        assert "mt-adaptive" not in message
        assert "--method" not in message


@pytest.mark.parametrize(
    ("target", "constraints", "method", "guaranteed"),
    [
        ("claimed", [ClassBalance()], "mt", "none of them"),
        ("claims", [Steeply("age")], "mt-adaptive", "none of them"),
        ("claims", [Steeply("age"), Bounded(0)], "mt-adaptive", "only Bounded(at least 0)"),
    ],
)
def test_a_fall_back_that_loses_nothing_stays(choice, target, constraints, method, guaranteed):
    note = choice(target, *constraints).note
    assert note == f"blend cannot honour every constraint, so {method} is used. It guarantees {guaranteed}."


def test_where_no_default_will_do_the_real_obstacle_is_named(choice):
    with pytest.raises(InputError, match=r"not for quantiles or ordered classes\. Predict a mean\.$"):
        choice("claims", DIDI("sex"), objective="quantile")


def test_another_methods_refusal_names_the_blend_only_if_that_works(choice):
    with pytest.raises(InputError, match=r"--method blend takes .* guarantees all of them"):
        choice("claims", CONCAVE, method="trees")
    with pytest.raises(InputError, match="--method mt-adaptive") as refused:
        choice("claimed", CONCAVE, method="trees")
    assert "blend" not in str(refused.value)


@pytest.mark.parametrize(
    ("lines", "scale"), [("target: claimed", "logit"), ("target: claims\nobjective: poisson", "log")]
)
def test_a_task_file_is_told_its_scale_in_its_own_words(choice, lines, scale):
    start = f"data: policies.csv\nfeatures: [age, bm]\n{lines}\nconstraints:\n"
    Path("task.yaml").write_text(start + "- concave: age")
    with pytest.raises(InputError, match=f"`scale: {scale}`") as refused:
        mt_bench.fit("task.yaml")
    assert "scale=" not in str(refused.value)
    Path("task.yaml").write_text(start + f"- concave: {{feature: age, scale: {scale}}}")
    assert mt_bench.fit("task.yaml").choice.label == "blend"


@pytest.mark.slow
def test_under_poisson_a_curvature_and_a_direction_are_proved_and_exported(policies, capsys):
    flags = "--target claims --ignore claimed --objective poisson --concave age --increasing bm --model m.mtb"
    assert main(["fit", "policies.csv", *flags.split(), "--profile=quick", "--no-report", "--no-shape-cost"]) == 0
    said = capsys.readouterr().out
    assert "Training blend as" in said
    assert "Guaranteed by construction: Increasing(bm), Concave(age) on the log scale." in said
    assert "without shapes" not in said

    assert main(["audit", "m.mtb", "policies.csv", "--output", "audit"]) == 0
    assert pd.read_csv("audit/audit.csv")["verdict"].tolist() == ["proved", "proved"]
    assert main(["export", "m.mtb", "--output", "m.onnx"]) == 0
