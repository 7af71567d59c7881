"""ranking.tex, and when the critical-difference diagram is drawn."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from mt_bench.reporting import charts
from mt_bench.reporting.benchmark import add_ranking, write_report
from mt_bench.reporting.comparison import compare
from mt_bench.reporting.document import Document
from mt_bench.reporting.latex import Table, write_latex
from mt_bench.reporting.ranking import least_tasks_for_diagram, rank
from mt_bench.reporting.ranking_tables import paper_tables


def random_losses(n_tasks, methods):
    rng = np.random.default_rng(0)
    return {f"task_{at}": {name: 100 + rng.random((2, 20)) for name in methods} for at in range(n_tasks)}


# The critical values of Nemenyi's test at 5%, for so many methods.
@pytest.mark.parametrize(("n_methods", "quantile"), [(2, 1.960), (3, 2.343), (5, 2.728), (10, 3.164)])
def test_the_diagram_needs_the_tasks_that_part_the_first_rank_from_the_average(n_methods, quantile):
    def are_parted(n_tasks):
        standard_error = np.sqrt(n_methods * (n_methods + 1) / (6 * n_tasks))
        return (np.arange(1, n_methods + 1).mean() - 1) / standard_error >= quantile

    assert least_tasks_for_diagram(n_methods) == next(filter(are_parted, range(1, 100)))


def test_ratios_have_intervals_and_losses_a_table_of_their_own(logged_from):
    rows = np.linspace(50, 150, 40)
    tasks = {
        "prices": {"lightgbm": [rows, 3 * rows], "mine": [rows / 2 + 1, 3 * rows / 2 - 3]},
        "density": {"lightgbm": [-2.0] * 3, "mine": [-3.0] * 3},
    }
    tables = {table.name: table.cells for table in paper_tables(rank(compare(logged_from(tasks)).values()))}
    assert list(tables["loss-ratios"]) == ["method", "prices"]
    ((method, ratio),) = tables["loss-ratios"].to_numpy()
    assert method == "mine" and re.fullmatch(r"0\.49\d+ \(0\.49\d+ to 0\.49\d+\)\*", ratio)
    assert tables["losses"].to_numpy().tolist() == [
        ["prices", "mse", "lightgbm", "200 ± 141"],
        ["density", "mse", "mine", "-3"],
        ["density", "mse", "lightgbm", "-2"],
    ]


def test_a_large_table_is_cut_into_labelled_parts_that_hold_each_cell_once(tmp_path):
    cells = pd.DataFrame([[f"r{row}c{column}" for column in range(8)] for row in range(45)])
    tables = [Table("large", "Cells. More.", cells, 3), Table("empty", "Nothing.", pd.DataFrame())]
    latex = write_latex(tables, [], tmp_path)[0].read_text()
    assert re.findall(r"\\label\{tab:(.*)\}", latex) == ["large", *(f"large-{part}" for part in range(2, 7))]
    assert re.findall(r"\\caption\{(.*)\}", latex)[:2] == ["Cells. More. Part 1 of 6.", "Cells. Part 2 of 6."]
    assert sorted(re.findall(r"r\d+c[1-7]", latex)) == sorted(cells.iloc[:, 1:].to_numpy().ravel())
    assert latex.count("{r44c0}") == 3


@pytest.mark.slow
def test_a_report_removes_the_ranking_s_files_that_it_does_not_write_again(logged_from, tmp_path):
    for name in ("critical-difference.png", "critical-difference.pdf"):
        (tmp_path / name).write_bytes(b"\x89PNG" if name.endswith("png") else b"%PDF")
    write_report(logged_from(random_losses(2, "ab")), tmp_path)
    assert not list(tmp_path.glob("critical-*"))
    assert "critical-difference" not in (tmp_path / "ranking.tex").read_text()
    assert "2 methods need 16 tasks" in (tmp_path / "report.md").read_text()

    (tmp_path / "critical-difference.pdf").write_text("the user's notes")
    write_report(logged_from(random_losses(1, "ab")), tmp_path)
    assert [path.name for path in tmp_path.glob("*.[tp][ed][xf]")] == ["critical-difference.pdf"]


@pytest.mark.slow
def test_with_enough_tasks_the_diagram_is_drawn(logged_from, tmp_path):
    ranking = rank(compare(logged_from(random_losses(10, "abcd"))).values())
    add_ranking(Document("results"), ranking, charts.looks(ranking.losses), tmp_path)
    assert (tmp_path / "critical-difference.pdf").read_bytes().startswith(b"%PDF")
    assert r"\label{fig:critical-difference}" in (tmp_path / "ranking.tex").read_text()


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize(("n_tasks", "n_methods", "layout"), [(14, 15, "onecolumn"), (2, 45, "twocolumn")])
def test_latex_sets_everything_within_the_page(n_tasks, n_methods, layout, logged_from, tmp_path):
    methods = [r"[a]\b{c}_%$&#^~<|>--", "*star", *(f"a-long-name-of-method-{at}" for at in range(n_methods - 2))]
    ranking = rank(compare(logged_from(random_losses(n_tasks, methods))).values())
    add_ranking(Document("results"), ranking, charts.looks(ranking.losses), tmp_path)
    preamble = rf"\documentclass[{layout}]{{article}}\usepackage{{booktabs,graphicx}}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}Text\input{ranking}\end{document}")
    for _ in range(2):  # the second pass reads the labels
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert not re.findall(r"Overfull.*|Float too large.*|.*multiply.defined.*|Missing character.*", log)
