"""What people see in a browser: MLflow and optuna-dashboard, on real servers, and our own pages."""

import json
import re
import runpy
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pandas as pd
import pypdfium2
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


# Each cell's box, and each chart's, must lie inside the page. A cell must hold its text, and charts must not overlap.
FAULTS = """() => {
    const faults = [];
    const width = document.documentElement.clientWidth;
    if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
    for (const cell of document.querySelectorAll("td:not(:empty)")) {
        const box = cell.getBoundingClientRect();
        const frame = cell.closest(".table").getBoundingClientRect();
        const isCut = cell.scrollWidth > cell.clientWidth + 1;
        const isLost = !box.width || box.right > frame.right + 1;
        if (isLost || isCut) faults.push(`${cell.dataset.name}: ${cell.textContent}`);
    }
    for (const figure of document.querySelectorAll("figure")) {
        const frame = figure.getBoundingClientRect();
        const box = figure.querySelector(".main-svg").getBoundingClientRect();
        if (box.right > frame.right + 1 || box.bottom > frame.bottom + 1) faults.push(figure.firstChild.textContent);
    }
    return faults;
}"""


def last_line(sheet):
    """The lowest text above the footer. A PDF holds its text in the order of painting, so the place has to tell."""
    text = sheet.get_textpage()
    margin = 14 / 25.4 * 72
    boxes = [text.get_rect(number) for number in range(text.count_rects())]
    _, bottom, _, top = min((box for box in boxes if box[3] > margin), key=lambda box: box[1])
    return text.get_text_bounded(bottom=bottom, top=top).strip()


def assert_nothing_is_lost(page, file):
    """On a desktop, on a phone, and on A4 paper in either direction."""
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        show(page, file)
        assert page.evaluate(FAULTS) == []
    cells = page.locator("td").all_text_contents()
    headings = page.locator("h2").all_text_contents()
    for is_landscape in (False, True):
        pages = pypdfium2.PdfDocument(page.pdf(format="A4", landscape=is_landscape))
        texts = [each.get_textpage().get_text_bounded() for each in pages]
        printed = re.sub(r"\s", "", "".join(texts))
        assert [cell for cell in cells if re.sub(r"\s", "", cell) not in printed] == []
        for number, text in enumerate(texts, 1):
            assert f"Page {number} of {len(texts)}" in text
        assert [line for line in map(last_line, pages) if line in headings] == [], (file, is_landscape)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 900})
    assert page.evaluate(FAULTS) == []
    page.emulate_media(media="null")


def test_no_report_loses_a_column_on_a_desktop_a_phone_or_paper(page, empty_store, root):
    loans = runpy.run_path(str(root / "examples/make_applications.py"))["make_applications"](1500)
    loans.to_csv("loans.csv", index=False)
    loans.assign(income=loans.income / 2).to_csv("later.csv", index=False)
    fit = "fit loans.csv --target outcome --positive bad --favourable good --protected sex,age_band --time applied"
    assert main([*fit.split(), "--method=additive", "--decreasing=income", "--model=m.mtb", "--no-track"]) == 0
    assert main(["audit", "m.mtb", "loans.csv", "--increasing=income", "--didi=sex"]) == 0
    assert main(["monitor", "m.mtb", "later.csv", "--no-track"]) == 1
    assert main(["run", "--tasks=synthetic,restaurants", "--methods=linear,trees,lightgbm,constant"]) == 0
    for name in ("fit", "audit", "monitor", "report"):
        assert_nothing_is_lost(page, f"results/{name}.html")
        assert Path(f"results/{name}.html").stat().st_size < 2_500_000
    assert re.match(r"mt-bench results\s+Over 2 tasks, \S+ has the best mean rank", show(page, "results/report.html"))
    assert "Model: additive for outcome" in show(page, "results/fit.html").partition("Sign-off")[2]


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
        # Only the fragment changes, so the list of runs would live on, and could write its own query over this one.
        page.goto("about:blank")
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
    heights = page.evaluate("[...document.querySelectorAll('.xtick text')].map(t => t.getBoundingClientRect().height)")
    assert min(heights) >= 10


def test_the_dashboard_and_the_report_choose_the_same_trial_though_another_has_less_loss(page, empty_store):
    tune = "tune --tasks=synthetic --methods=mt --trials=3 --folds=1 --set mt.estimator=boosting mt.n_iter=2"
    assert main([*tune.split(), "mt.master_loss=mse"]) == 0
    trials = pd.read_csv("results/tuning/trials.csv").query("state == 'complete'").set_index("trial")
    assert not trials.within_budget[trials.loss.idxmin()]
    chosen = re.search(r"[Tt]rial (\d+)", show(page, "results/tuning/report.html"))[1]
    assert trials.within_budget[int(chosen)]
    assert_nothing_is_lost(page, "results/tuning/report.html")
    port = free_port()
    with started("optuna-dashboard", "sqlite:///optuna.db", "--host=127.0.0.1", f"--port={port}"):
        wait_for("Listening")
        page.goto(f"http://127.0.0.1:{port}/dashboard/studies/1")
        assert page.get_by_text("Best Trial (number=").inner_text() == f"Best Trial (number={chosen})"
        names = page.locator("#graph-intermediate-values .legendtext")
        names.first.wait_for()
        assert names.count() == 3  # the pruned trials too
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
