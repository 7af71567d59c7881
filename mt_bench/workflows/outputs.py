"""Making sure, before `run`, `tune`, `study` or `report` starts, that its report will destroy nothing."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mt_bench._utils.files import require_output_file, require_writable_folder
from mt_bench.errors import InputError

if TYPE_CHECKING:
    from mt_bench.bench.job import Job

_PAGES = ("report.md", "report.html")
_RANKING = ("ranking.tex", "critical-difference.p[dn][fg]", "loss-against-time.p[dn][fg]")
# What each command can write into its folder, as patterns for `Path.glob`.
_OUTPUTS = {
    "run": (*_PAGES, *_RANKING, "results.csv", "scores.csv", "score-against-violation.png", "task-*.png"),
    "tune": (*_PAGES, "results.csv", "trials.csv", "best-settings.yaml", "*.png"),
    "study": (*_PAGES, "curves.csv", "*.png"),
}


def require_report_folder(command: str, folder: Path, inputs: list[Path]) -> None:
    require_writable_folder(folder)
    for pattern in _OUTPUTS[command]:
        for path in folder.glob(pattern):
            require_output_file(path, *inputs)


def input_files(jobs: Iterable["Job"], settings: Iterable[str] = (), against: Path | str | None = None) -> list[Path]:
    """The task files and their tables, the files among the values of --set, and the published scores.

    Plug-ins need no mention, as no output ends in .py.
    """
    from mt_bench.bench.settings import is_assignment
    from mt_bench.datasets.table_spec import TASK_FILE_SUFFIXES
    from mt_bench.datasets.task_file import read_task_file

    inputs = [Path(item) for item in settings if not is_assignment(item)]
    if against:
        inputs += [Path(against), Path(against) / "scores.csv"]
    for source in {job.source for job in jobs if job.source.lower().endswith(TASK_FILE_SUFFIXES)}:
        inputs.append(Path(source))
        with suppress(InputError):  # a logged run's task file may be gone
            inputs.append(read_task_file(Path(source)).data)
    return inputs
