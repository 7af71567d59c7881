from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mt_bench.cli import main

from .harness import RUN, scores


@pytest.fixture(scope="session")
def uninterrupted(tmp_path_factory, database_template):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("serial"))
        Path("mlflow.db").write_bytes(database_template.read_bytes())
        assert main(RUN) == 0
        return scores()


@pytest.fixture
def table():
    """A small table, also written to table.csv."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(80).round(3), "group": rng.choice(["a", "b"], 80)})
    rows["y"] = (rows.x + (rows.group == "a") + rng.normal(0, 0.1, 80)).round(3)
    rows.to_csv("table.csv", index=False)
    return rows


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
