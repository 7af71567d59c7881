"""What people see in a browser: MLflow and optuna-dashboard, on real servers, and our own pages."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pandas as pd
import pytest

from mt_bench.cli import main

from .harness import FIT, free_port, mlflow_server, started, wait_for

pytestmark = pytest.mark.slow

PLOTS = "[...document.querySelectorAll('.js-plotly-plot')]"
SHORT = ["mt.n_iter=4", "mt.max_epochs=3", "mt.n_initial_fits=1", "sbr.max_epochs=60"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """It reaches this machine alone."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
    page.set_default_timeout(60_000)
    yield page
    page.close()


def show(page, file):
    page.goto(Path(file).resolve().as_uri())
    page.wait_for_selector("body[data-drawn]")
    return page.inner_text("body")


def test_mlflow_draws_mt_and_sbr_on_one_axis_and_the_report_fits_a_phone(page, empty_store, monkeypatch, capsys):
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("MT_BENCH_MLFLOW_UI", address)
    with mlflow_server(port):
        assert main(["run", "--tasks=synthetic", "--methods=mt,sbr", "--set", *SHORT]) == 0
        link = re.search(r"In MLflow: (\S+)", capsys.readouterr().out)[1]
        page.goto(link)
        page.get_by_text("run 1: mt and sbr on synthetic").wait_for()
        chosen = {"runs": list(pd.read_csv("results/results.csv").run_id), "experiments": [link.split("/")[-2]]}
        chosen |= {"metric": "avg_violation", "plot_metric_keys": ["avg_violation"]}
        query = urlencode({name: json.dumps(value) for name, value in chosen.items()})
        page.goto(f"{address}/#/metric?{query}&x_axis=step")
        page.wait_for_function(
            f"new Set({PLOTS}.flatMap(p => p.data ?? []).filter(t => t.x.length > 1).map(t => t.name)).size > 1"
        )
        lines = dict(page.evaluate(f"{PLOTS}[0].data.map(trace => [trace.name, trace.x])"))
    assert sorted(lines) == ["mt synthetic fold 0", "sbr synthetic fold 0"]
    shorter, longer = sorted(map(max, lines.values()))
    assert 4 <= shorter <= longer <= 3 * shorter

    page.set_viewport_size({"width": 390, "height": 800})
    assert "synthetic" in show(page, "results/report.html")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    heights = page.evaluate("[...document.querySelectorAll('.xtick text')].map(t => t.getBoundingClientRect().height)")
    assert min(heights) >= 10


def test_the_dashboard_and_the_report_choose_the_same_trial_though_another_has_less_loss(page, empty_store):
    tune = "tune --tasks=synthetic --methods=mt --trials=3 --folds=1 --set mt.estimator=boosting mt.n_iter=2"
    assert main([*tune.split(), "mt.master_loss=mse"]) == 0
    trials = pd.read_csv("results/tuning/trials.csv").query("state == 'complete'").set_index("trial")
    assert not trials.within_budget[trials.loss.idxmin()]
    chosen = re.search(r"[Tt]rial (\d+)", show(page, "results/tuning/report.html"))[1]
    assert trials.within_budget[int(chosen)]
    port = free_port()
    with started("optuna-dashboard", "sqlite:///optuna.db", "--host=127.0.0.1", f"--port={port}"):
        wait_for("Listening")
        page.goto(f"http://127.0.0.1:{port}/dashboard/studies/1")
        assert page.get_by_text("Best Trial (number=").inner_text() == f"Best Trial (number={chosen})"
        page.goto(f"http://127.0.0.1:{port}/dashboard/studies/1/note")
        assert f"chose trial {chosen}" in page.get_by_text("mt-bench chose").inner_text()


def test_an_audit_leads_with_its_verdict_and_shows_a_columns_name_as_text(page, table, empty_store):
    name = "<img src=x onerror=window.hit=1>"
    table.assign(y=-table.y).rename(columns={"x": name}).to_csv("table.csv", index=False)
    assert main([*FIT[:3], "--method=linear", "--model=m.mtb", f"--increasing={name}"]) == 0
    assert main(["audit", "m.mtb", "table.csv", f"--increasing={name}"]) == 0
    text = show(page, "results/audit.html")
    assert re.match(r"mt-bench audit\s+Violations were found", text)
    assert all(words in text for words in ("m.mtb", "table.csv", "100%", "the violating stretch"))
    assert name in page.locator(".xtitle").first.text_content()
    assert page.evaluate("window.hit") is None
