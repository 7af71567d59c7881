import shlex
from pathlib import Path

import pandas as pd
import pytest

from mt_bench.cli import main


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives all that it printed as one line."""

    def run(command, status=0):
        capsys.readouterr()
        found = main(shlex.split(command))
        printed = " ".join("".join(capsys.readouterr()).split())
        assert found == status, printed
        return printed

    return run


@pytest.fixture
def predicted(cli):
    """What the `predict` command adds to a table that it gets as CSV."""

    def run(model_file, table, flags=""):
        table.to_csv("x.csv", index=False)
        Path("p.csv").unlink(missing_ok=True)
        cli(f"predict {model_file} x.csv --output p.csv {flags}")
        return pd.read_csv("p.csv").iloc[:, table.shape[1] :]

    return run
