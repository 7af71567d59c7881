"""The flags, keywords and task-file entries for peaks, valleys, curvature and interactions."""

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench.cli import main
from mt_bench.constraints import Concave, Edgeworth, Increasing, Interactions, Ordered, Peak, Valley
from mt_bench.datasets.task_file import load_task_file
from mt_bench.errors import InputError


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    hour = rng.integers(24, size=300)
    table = pd.DataFrame(
        {
            "Hour": hour,
            "age": rng.uniform(20, 80, 300).round(1),
            "zip": rng.choice(["01", "02"], 300),
            "smoker": rng.choice(["no", "yes"], 300),
            "count": rng.poisson(np.exp(5 - 0.3 * np.abs(hour - 17))),
        }
    )
    table.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


@pytest.mark.parametrize(
    ("entry", "constraint"),
    [
        ("peak: hour", Peak("Hour")),
        ("valley: {feature: age, at: 55}", Valley("age", "55")),
        ("concave: {feature: age, scale: log}", Concave("age", scale="log")),
        ("interactions: []", Interactions([])),
        ("interactions: none", Interactions([])),
        ("interactions: [hour, zip]", Interactions([("Hour", "zip")])),
        ("interactions: [[hour, zip], [age, zip]]", Interactions([("Hour", "zip"), ("age", "zip")])),
    ],
)
def test_task_file_entries(data, entry, constraint):
    path = data.with_suffix(".yaml")
    path.write_text(f"data: data.csv\ntarget: count\nobjective: poisson\nconstraints:\n  - {entry}\n")
    task = load_task_file(path)
    assert task.constraints == (constraint,)
    assert set(task.load().X_train["zip"]) == {"01", "02"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "objective", "scale"),
    [("count", None, "probability"), ("count", "poisson", "log"), ("smoker", None, "logit")],
)
def test_curvature_takes_the_scale_of_the_link(data, target, objective, scale):
    options = {"method": "mt-adaptive", "settings": {"mt-adaptive.n_iter": 1, "mt-adaptive.n_settling": 0}}
    model = mt_bench.fit(data, target, concave="AGE", valley={"hour": 3}, objective=objective, **options).model
    assert model.constraints == [Valley("Hour", 3), Concave("age", scale=scale)]


def test_the_advice_for_edgeworth_on_a_category_works(data):
    pair = Edgeworth("age", "smoker")
    with pytest.raises(InputError, match=r"Declare no Ordered on it.*use Increasing"):
        mt_bench.fit(data, "count", constraints=[pair, Ordered("smoker", [("no", "yes")])], method="constant")
    model = mt_bench.fit(data, "count", constraints=[pair, Increasing("smoker")], method="constant").model
    assert model.schema_["smoker"].categories == ("no", "yes")


@pytest.mark.slow
def test_the_commands_fit_and_audit_all_new_kinds(data, capsys):
    flags = "--peak hour --convex age --objective poisson --method mt-adaptive --model m.mtb"
    assert main(["fit", str(data), "--target", "count", *flags.split()]) == 0
    assert "binds the logarithm" in " ".join(capsys.readouterr().out.split())
    assert mt_bench.load_model("m.mtb").turning_points_ == {"Hour": 17}

    assert main(["fit", str(data), "--target", "count", "--method", "trees", "--model", "free.mtb"]) == 0
    assert main(["audit", "free.mtb", str(data), "--valley", "hour", "--interactions", "none", "--output", "out"]) == 0
    refuted = pd.read_csv("out/counter-examples.csv")["refuted_constraint"]
    assert set(refuted) == {"Valley(Hour)", "Interactions(none)"}
