"""What the commands cost on a small table, where nearly all of it is starting up."""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.case import Case
from benchmarks.recipe import seconds

_EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
_ROUNDS = 7
_COMMANDS = {
    "fit": ["-m", "mt_bench", "fit", str(_EXAMPLES / "loans.yaml"), "--model", "model.mtb"],
    "predict": ["-m", "mt_bench", "predict", "model.mtb", str(_EXAMPLES / "loans.csv"), "--output", "out.csv"],
    "import": ["-c", "import pandas, sklearn"],
}


def commands() -> list[Case]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    environment["MLFLOW_DISABLE_TELEMETRY"] = "true"
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, env=environment, check=True, capture_output=True)
        first, *rounds = (
            {name: seconds(partial(run, [sys.executable, *words])) for name, words in _COMMANDS.items()}
            for _ in range(1 + _ROUNDS)
        )
        first_fits = [_first_fit_seconds(folder, environment | limit) for limit in ({}, {"OMP_NUM_THREADS": "1"})]
    median = {name: statistics.median(times[name] for times in rounds) for name in _COMMANDS}
    cases = [
        Case(
            f"{name} on the 600 example rows",
            median[name],
            "importing pandas and scikit-learn",
            median["import"],
            f"{median[name] / median['import']:.2f} times that import; the first time, {first[name]:.1f} s",
        )
        for name in ("predict", "fit")
    ]
    on_all_cores, on_one = first_fits
    note = f"{on_all_cores - median['fit']:.0f} s more than a later fit"
    return [*cases, Case("the first fit after installing", on_all_cores, "the same on one core", on_one, note)]


def _first_fit_seconds(folder: str, environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, *_COMMANDS["fit"]]
        uncompiled = environment | {"NUMBA_CACHE_DIR": empty}
        return seconds(partial(subprocess.run, command, cwd=folder, env=uncompiled, check=True, capture_output=True))
