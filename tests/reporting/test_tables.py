from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

from mt_bench.bench.scores import score
from mt_bench.reporting.document import Document, write_csv


def test_scores_match_scikit_learns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 2)))
    y = X[0] + rng.normal(size=80)
    model = LinearRegression().fit(X, y)
    assert score(model, X, y) == pytest.approx(
        {"r2": model.score(X, y), "mse": metrics.mean_squared_error(y, model.predict(X))}
    )
    labels = y.gt(0).map({True: "yes", False: "no"})
    model = LogisticRegression().fit(X, labels)
    chance = model.predict_proba(X)[:, 1]
    expected = (metrics.roc_auc_score(labels, chance), model.score(X, labels), metrics.log_loss(labels, chance))
    assert tuple(score(model, X, labels).values()) == pytest.approx(expected)


def test_users_text_stays_text():
    table = pd.DataFrame({"task": ["=1+1", "<b>x</b>|[y](z)"], "score": [-1.0, 2.0]})
    document = Document("<i>t</i>")
    document.table(table)
    document.write(Path())
    write_csv(table, Path("t.csv"))
    assert "&lt;b&gt;x&lt;/b&gt;" in Path("report.html").read_text()
    assert r"| \<b\>x\</b\>\|\[y\](z) | 2.0 |" in Path("report.md").read_text()
    assert Path("t.csv").read_text().splitlines()[1] == "'=1+1,-1.0"
