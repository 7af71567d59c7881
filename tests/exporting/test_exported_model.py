"""An export, once opened again, reads rows and answers as its model file does."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import mt_bench
from mt_bench.cli import main
from mt_bench.errors import InputError
from mt_bench.models.codec import Writer
from mt_bench.workflows.predictors import open_model

WRITTEN = {"sep": ";", "decimal": ",", "index": False, "date_format": "%d/%m/%Y"}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"debt": (1 + rng.random(300)).round(3), "region": rng.choice(["NA", "EU", "Asia"], 300)})
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=300), unit="D")
    table["years"] = rng.uniform(0.5, 2, 300).round(2)
    table["y"] = (3 * table.debt + 3 * (table.region == "NA") + table.day.dt.month / 3 + rng.random(300)).round()
    return table


def fit_and_export(table, **options):
    table.to_csv("t.csv", **WRITTEN)
    options = {"method": "lightgbm", "increasing": ["debt"], "reading": {"not_missing": ["NA"]}} | options
    if options["method"] == "monotone-net":
        options["settings"] = {"monotone-net.n_folds": 2, "monotone-net.max_steps": 100}
    mt_bench.fit("t.csv", "y", save_to="m.mtb", **options)
    assert main(["export", "m.mtb", "--output", "m.onnx"]) == 0


def predictions(model, *flags):
    assert main(["predict", model, "new.csv", "--output", f"{model}.csv", *flags]) == 0
    return pd.read_csv(f"{model}.csv")


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ({"objective": "poisson", "exposure": "years"}, "rate"),
        ({"objective": "quantile", "quantiles": [0.1, 0.9], "method": "monotone-net"}, "quantile_0.9"),
        ({"objective": "ordinal", "method": "monotone-net"}, "probability_2"),
        ({"positive": "bad", "threshold": 0.2}, "probability_bad"),
    ],
)
def test_it_reads_a_file_and_answers_as_its_model_does(table, options, column):
    if "positive" in options:
        table["y"] = np.where(table.y + np.arange(300) % 5 > 11, "bad", "good")
    elif options["objective"] == "ordinal":
        table["y"] = np.digitize(table.y, [6, 8])
    fit_and_export(table, **options)
    # Only the training file settles these numbers and dates.
    new = table[(table.day.dt.day <= 12) & (table.debt * 1000 % 10 > 0.5)].drop(columns="y")
    new.assign(region=new.region.replace("Asia", "ASIA"), years=1 + new.years.round()).to_csv("new.csv", **WRITTEN)
    expected = predictions("m.mtb")
    assert column in expected
    pd.testing.assert_frame_equal(predictions("m.onnx"), expected)
    rows = new[:10]
    against = [mt_bench.constraints.Decreasing("debt")]
    ours = mt_bench.audit(mt_bench.load_model("m.mtb"), rows, against)
    exported = mt_bench.audit(onnx.load("m.onnx"), rows, against)
    assert exported.verdict.tolist() == ["refuted"]
    assert exported.avg_violation[0] == pytest.approx(ours.avg_violation[0])


def test_the_graph_turns_at_the_threshold(table):
    X = table[["debt"]]
    bad = X.debt + np.arange(300) % 5 / 5 > 2
    options = {"positive": "bad", "threshold": 0.2, "favourable": "good", "method": "lightgbm"}
    model = mt_bench.fit(X.assign(y=np.where(bad, "bad", "good")), "y", **options).model
    mt_bench.export(model, "m.onnx")
    classes, risks = onnxruntime.InferenceSession("m.onnx").run(None, {"debt": X.debt.to_numpy()})
    assert ((risks >= 0.2) & (risks < 0.5)).any()
    assert classes.tolist() == np.where(risks >= 0.2, "bad", "good").tolist() == model.predict(X).tolist()
    opened = open_model("m.onnx", allow_pickle=False)
    assert (opened.threshold, opened.favourable) == (0.2, "good")


def set_metadata(described):
    exported = onnx.load("m.onnx")
    onnx.helper.set_model_props(exported, {"mt_bench": json.dumps(Writer(None, lambda _: None).write(described))})
    onnx.save(exported, "m.onnx")


def test_format_1_is_read_rightly_or_refused(table, capsys):
    table = table.drop(columns=["day", "years"])
    fit_and_export(table)
    set_metadata({"format": 1, "constraints": [mt_bench.constraints.Increasing("debt")], "special": {}, "classes": []})
    table.assign(region=table.region.replace("Asia", "ASIA"), debt=table.debt.round(2)).to_csv("new.csv", index=False)
    pd.testing.assert_frame_equal(predictions("m.onnx"), predictions("m.mtb"))
    assert main(["audit", "m.onnx", "new.csv", "--rows", "10", "--max-violation", "0"]) == 0
    Path("new.csv").write_text('debt,region\n"1,234",NA\n')
    assert main(["predict", "m.onnx", "new.csv"]) == 2
    assert "--decimal" in capsys.readouterr().err
    pd.testing.assert_frame_equal(*(predictions(name, "--decimal", "comma") for name in ("m.onnx", "m.mtb")))
    set_metadata({"format": 3})
    with pytest.raises(InputError, match="newer release"):
        open_model("m.onnx", allow_pickle=False)


def test_an_export_is_what_its_name_says_and_replaces_only_its_like(table):
    fit_and_export(table)
    assert main(["export", "m.mtb", "--output", "m.onnx"]) == 0
    assert main(["export", "m.mtb", "--output", "m.pmml"]) == 2
    assert main(["export", "m.onnx", "--output", "m.onnx"]) == 2
    assert main(["export", "m.onnx", "--output", "again.onnx"]) == 2
    Path("notes.onnx").write_text("my notes")
    for name in ("m.pmml", "m", "notes.onnx"):
        with pytest.raises(InputError, match=r"(?i)onnx"):
            mt_bench.export(mt_bench.load_model("m.mtb"), name)
    assert Path("notes.onnx").read_text() == "my notes"
    assert not any(Path(name).exists() for name in ("m.pmml", "m", "again.onnx"))
