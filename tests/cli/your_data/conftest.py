import shlex
import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from mt_bench.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, database_template):
    folder = tmp_path_factory.mktemp("your_data")
    shutil.copy(database_template, folder)
    return folder


@pytest.fixture
def cli(capsys, monkeypatch, shared_folder):
    """Runs a command in this process. The tests share one MLflow store, as creating one takes seconds."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shared_folder / 'mlflow.db'}")

    def run(command, status=0):
        capsys.readouterr()
        outcome = Outcome(main(shlex.split(command)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def loans():
    """A small table, also written to loans.csv. The risk rises with debt and falls with income."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"{number:03d}" for number in range(120)],
            "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=120), unit="D"),
            "income": rng.uniform(900, 9000, 120).round(2),
            "city": rng.choice(["Köln", "São Paulo", "York, North"], 120),
            "debt": rng.random(120).round(3),
        }
    )
    table["late"] = np.where(rng.logistic(size=120) < 8 * table["debt"] - table["income"] / 1200, "yes", "no")
    table.loc[[3, 50, 77], "income"] = np.nan
    table.to_csv("loans.csv", index=False)
    return table
