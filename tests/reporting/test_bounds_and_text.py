"""Methods that miss a population bound or a rule rank last, and users' text stays text."""

import csv
import io
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mt_bench.reporting import tables
from mt_bench.reporting.comparison import compare
from mt_bench.reporting.latex import Table, write_latex
from mt_bench.reporting.published import read_scores, write_scores
from mt_bench.reporting.ranking import rank
from mt_bench.tables.formats import TextForm
from mt_bench.tables.writing import as_text, without_formulas, write_table
from mt_bench.tracking.describing import description, table_description

NOISE = np.random.default_rng(0).random(300)
LOSSES = {"unfair": NOISE + 1, "fair": NOISE + 2, "fairer": NOISE + 3, "broken": NOISE * np.nan}


def with_missed(logged, n_missed):
    """`n_missed` has, for each method that recorded it, the bounds that it misses."""
    for at, result in enumerate(logged.results):
        if result.job.label in n_missed:
            metrics = {**result.metrics, "train_bounds_missed": n_missed[result.job.label]}
            logged.results[at] = replace(result, metrics=metrics)
    return logged


def answer_for(logged):
    metric, rows = tables.by_task(logged.results)["a"]
    return tables.answer(rows, metric, compare(logged)["a"])


def test_a_missed_bound_ranks_after_a_met_one_and_before_no_result(logged_from, tmp_path):
    losses = {"a": LOSSES, "b": LOSSES | {"broken": NOISE + 4}}
    logged = with_missed(logged_from(losses), {"unfair": 1, "fair": 0, "fairer": 0, "broken": 0})
    for results in (logged, read_scores(write_scores(logged, tmp_path))):
        comparisons = compare(results)
        assert comparisons["a"].standings() == {"fair": "best", "fairer": "behind", "unfair": "misses a bound"}
        ranking = rank(comparisons.values())
        assert ranking.ranks.loc["a"].to_dict() == {"fair": 1, "fairer": 2, "unfair": 3, "broken": 4}
        assert ranking.ranks.loc["b"].to_dict() == {"fair": 1, "fairer": 2, "broken": 3, "unfair": 4}
        row = ranking.table().set_index("method").loc["unfair"]
        assert (row["win rate"], row["clear wins, losses"]) == ("0%", "0, 2")
        metric, rows = tables.by_task(results.results)["a"]
        assert list(tables.task_table(rows, metric, comparisons["a"])["method"]) == ["fair", "fairer", "unfair"]
        assert answer_for(results).startswith("fair (mse 2.54) is best")


def test_none_is_best_where_all_miss(logged_from):
    logged = with_missed(logged_from({"a": LOSSES}), {"unfair": 1, "fair": 1, "fairer": 2})
    assert answer_for(logged).startswith("No method is shown to meet the bounds.")
    assert set(compare(logged)["a"].standings().values()) == {"misses a bound"}


def test_scores_that_do_not_say_are_not_taken_to_meet_a_bound(logged_from):
    logged = with_missed(logged_from({"a": LOSSES}), {"fair": 0, "fairer": 1})
    expected = {"fair": "alone within bounds", "unfair": "bound not recorded", "fairer": "misses a bound"}
    assert compare(logged)["a"].standings() == expected


def test_latex_shows_names_as_they_are(tmp_path):
    name = "[a]\n\n<b>|--\\input{x}_%"
    write_latex([Table("names", name, pd.DataFrame({"first": [1], name: [name]}))], [], tmp_path)
    shown = r"{[a] \textless{}b\textgreater{}\textbar{}-{}-\textbackslash{}input\{x\}\_\%}"
    assert (tmp_path / "ranking.tex").read_text().count(shown) == 3


def test_descriptions_hold_no_markup_of_the_user_s():
    name = "![x](y) <img src=x> | *a*"
    for text in (
        description(name, [name], {name: 1.0}),
        table_description(name, pd.DataFrame({name: [name]}), name, ""),
    ):
        assert "![x]" not in text and " <img" not in text and "*a*" not in text


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("text", ["=1+1", "@SUM(A1)", "-A1+B1", "+cmd|x", "\t=A1", "\r=A1", "a\r=A1", "a\n=A1"])
def test_no_cell_or_header_of_predictions_starts_a_formula(separator, text):
    table = pd.DataFrame({text: [text], "class": pd.Categorical([text])})
    written = as_text(without_formulas(table)[0], TextForm(separator)).decode()
    header, row = csv.reader(io.StringIO(written, newline=""), delimiter=separator)
    expected = text if text.startswith("a") else f"'{text}"
    assert [header[0], *row] == [expected] * 3


def test_a_workbook_s_header_and_cells_are_no_formulas(tmp_path):
    write_table(pd.DataFrame({"=A2": ["=1+1", "#N/A"]}), tmp_path / "p.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "p.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=A2", "s"), ("=1+1", "s"), ("#N/A", "s")]
