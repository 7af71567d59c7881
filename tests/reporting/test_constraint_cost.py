"""What the constraints cost, and on how many tasks they are proved."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mt_bench.auditing.violations import audit
from mt_bench.constraints import Increasing
from mt_bench.estimators.registry import find_method
from mt_bench.reporting.comparison import compare
from mt_bench.reporting.constraint_cost import cost_table
from mt_bench.reporting.published import read_scores, write_scores
from mt_bench.reporting.ranking import rank


def with_audits(logged, figures_of):
    logged.results[:] = [replace(r, metrics=r.metrics | figures_of(r.job)) for r in logged.results]
    return logged


def test_a_cost_is_the_constrained_loss_over_the_unconstrained_with_a_paired_interval(logged_from):
    rng = np.random.default_rng(0)
    free = rng.exponential(size=300)
    costly = 1.2 * free + rng.exponential(0.05, 300)
    tasks = {
        "costly": {"lightgbm": costly, "lightgbm-unconstrained": free, "mt": free},
        "helpful": {"lightgbm": free / 2, "lightgbm-unconstrained": free, "mt": free},
    }
    logged = with_audits(logged_from(tasks), lambda job: {"max_violation": float(job.label != "lightgbm")})
    ranking = rank(compare(logged).values())
    assert ranking.unconstrained == ["lightgbm-unconstrained"]
    table = cost_table(ranking).set_index("task")
    assert list(table) == ["lightgbm over lightgbm-unconstrained"]  # mt has no mlp here
    shown = table.iloc[:, 0]

    ratio = costly.mean() / free.mean()
    interval = stats.bootstrap((costly, free), lambda a, b, axis: a.mean(axis) / b.mean(axis), paired=True, rng=rng)
    figures = [float(word.strip("()")) for word in shown["costly"].split() if word != "to"]
    assert figures == pytest.approx([ratio, *interval.confidence_interval], abs=0.002)
    assert shown["geometric mean"] == f"{np.sqrt(ratio / 2):.3f}"
    assert (shown["clear costs, gains"], shown["with violations"]) == ("1, 1", "0 of 2 against 2 of 2")


def test_proved_on_needs_every_fold_and_owns_up_to_missing_verdicts(logged_from, tmp_path):
    shares = {  # on the two folds of each of two tasks
        "all": [1, 1, 1, 1],
        "one fold short": [1, 0.5, 1, 1],
        "none": [0, 0, 0, 0],
        "one fold unknown": [1, 1, 1, None],
        "old": [None] * 4,
    }

    def figures_of(job):
        share = shares[job.label][2 * int(job.task) + job.fold]
        return {"max_violation": 0.0} | ({} if share is None else {"share_proved": share, "share_refuted": 0.0})

    logged = with_audits(logged_from({task: {key: [[1.0], [2.0]] for key in shares} for task in "01"}), figures_of)
    table = rank(compare(read_scores(write_scores(logged, tmp_path))).values()).table()
    assert table.set_index("method")["proved on"].to_dict() == {
        "all": "2 of 2",
        "one fold short": "1 of 2",
        "none": "0 of 2",
        "one fold unknown": "1 of 2 (1 not recorded)",
        "old": "not recorded",
    }


@pytest.mark.slow
def test_unconstrained_lightgbm_differs_from_lightgbm_in_the_constraints_alone():
    X = pd.DataFrame({"a": np.linspace(0, 1, 100)})
    y = np.sin(6 * X["a"])
    rising = [Increasing("a")]

    def fitted(method, constraints):
        return find_method(method).build("regression", constraints, {"max_trees": 30, "n_folds": 2}, 0).fit(X, y)

    unconstrained = fitted("lightgbm-unconstrained", rising)
    assert unconstrained.predict(X).tolist() == fitted("lightgbm", []).predict(X).tolist()
    assert audit(unconstrained, X, rising, decide=True)["verdict"].tolist() == ["refuted"]
