"""Comparing a later file with what a model saw at its fit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.files import require_output_file
from mt_bench._utils.listener import Listener
from mt_bench._utils.words import listed
from mt_bench.bench.evaluation import Part
from mt_bench.bench.monitoring import baseline_of, changes_of, figures_of, shifts_of
from mt_bench.constraints import FairnessConstraint
from mt_bench.datasets.protected import read_protected
from mt_bench.datasets.roles import Roles
from mt_bench.errors import InputError, require_number
from mt_bench.models.adapters import as_predictor
from mt_bench.models.baseline import Baseline
from mt_bench.models.predictor import Predictor
from mt_bench.reporting.monitoring import Monitored, NewCategories, write_page
from mt_bench.schema.columns import category_key
from mt_bench.tables import side_columns
from mt_bench.tables.cells import CellReader
from mt_bench.tables.header import find_column, require_column
from mt_bench.tables.options import ReadingOptions
from mt_bench.workflows.class_names import ClassNames
from mt_bench.workflows.predictors import open_model, read_inputs

_MOST_SHOWN = 10  # columns on the terminal, beside the score
_MOST_EXAMPLES = 20


@dataclass(frozen=True)
class Monitor:
    """The arguments of `monitor`."""

    model: str
    data: Path
    target: str | None
    reference: Path | None
    max_psi: float
    output: Path | None
    track: bool
    pickle: bool


@dataclass(frozen=True)
class _File:
    """The rows of a file, with whichever labels and side columns it has."""

    rows: Part
    reader: CellReader


def monitor_file(asked: Monitor, reading: ReadingOptions, listener: Listener) -> bool:
    """Return whether no change is both large and beyond chance."""
    require_number("--max-psi", asked.max_psi, 0, above=True)
    page = (asked.output or Path("results")) / "monitor.html"
    require_output_file(page, Path(asked.model), asked.data, asked.reference or asked.data)
    model = open_model(asked.model, allow_pickle=asked.pickle)
    predictor = as_predictor(model)
    if predictor.schema is None or predictor.objective is None:
        raise InputError(f"{asked.model} is another library's model. Only one of mt-bench can be monitored.")

    baseline = _baseline(model, asked, reading)
    later = _read(predictor, asked.data, asked.target, reading)
    monitored = Monitored(
        title=f"{asked.data.name}: monitoring report",
        about={
            "Model": asked.model,
            "Now": f"{len(later.rows.table):,} rows from {asked.data}, of which {later.rows.y.count():,} have a label",
            "At the fit": f"{baseline.columns[0].counts.sum():,} rows from {asked.reference or 'the table of the fit'}",
        },
        n_rows=len(later.rows.table),
        shifts=shifts_of(model, baseline, later.rows),
        max_psi=asked.max_psi,
        new_categories=_new_categories(predictor, later),
        changes=changes_of(baseline.figures, figures_of(model, later.rows)),
        notes=[*_what_is_left_out(baseline, later.rows), *_other_notes(later.reader)],
    )
    write_page(monitored, page)
    _show(monitored, listener)
    listener.say(f"Report: {page}")
    if asked.track:
        _log(monitored, asked, page, listener)
    return not monitored.alarms


def _baseline(model: Any, asked: Monitor, reading: ReadingOptions) -> Baseline:
    predictor = as_predictor(model)
    if asked.reference:
        rows = _read(predictor, asked.reference, asked.target, reading).rows
        return baseline_of(model, rows, figures_of(model, rows))
    if predictor.baseline is None:
        raise InputError(
            f"{asked.model} holds no counts of its training table to compare with. Only a model file of this release's "
            "`mt-bench fit` does. Fit it again, or name an earlier table with --reference."
        )
    return predictor.baseline


def _read(predictor: Predictor, path: Path, target: str | None, reading: ReadingOptions) -> _File:
    reader, table = read_inputs(predictor, path, reading)
    names = reader.sheet.names
    origin = predictor.origin
    if target is None and origin and find_column(origin.target, names):
        target = origin.target
    labels = ClassNames.of(predictor).read_labels(reader, target) if target else pd.Series(np.nan, table.index)
    if predictor.has_log_link and target:
        side_columns.require_amounts(reader, labels, predictor.objective.name if predictor.objective else "")

    roles: dict[str, Any] = {}
    if origin and labels.notna().any():  # without these two, the figures would not be those of the fit
        for role, read in (("weight", side_columns.read_weights), ("exposure", side_columns.read_exposures)):
            if getattr(origin, role):
                roles[role] = getattr(origin, role)
                table[roles[role]] = read(reader, require_column(roles[role], names))
    if origin and origin.group and find_column(origin.group, names):
        roles["group"] = origin.group
        table[origin.group] = side_columns.read_groups(reader, require_column(origin.group, names))
    bounds = [constraint for constraint in predictor.constraints or () if isinstance(constraint, FairnessConstraint)]
    protected = tuple(name for name in origin.protected if find_column(name, names)) if origin else ()
    for name in protected:
        table[name] = read_protected(reader, require_column(name, names), bounds)
    return _File(Part(table, labels, Roles(**roles, protected=protected)), reader)


def _new_categories(predictor: Predictor, file: _File) -> list[NewCategories]:
    assert predictor.schema is not None
    found = []
    for column in predictor.schema.columns:
        if column.kind not in ("category", "ordinal"):
            continue
        name = require_column(str(column.name), file.reader.sheet.names)
        text = file.reader.values(name, "text", known=list(map(category_key, column.categories)))
        unknown = text[text.notna() & file.rows.table[column.name].isna()]
        if len(unknown):
            found.append(NewCategories(name, len(unknown), unknown.value_counts().index[:_MOST_EXAMPLES].tolist()))
    return found


def _what_is_left_out(baseline: Baseline, rows: Part) -> list[str]:
    notes = []
    if not rows.y.notna().any():
        notes.append("The file has no labels, so discrimination and calibration are not compared. See --target.")
    elif not baseline.figures:
        notes.append("The earlier rows have no labels, so discrimination and calibration are not compared.")
    if any(figure.group for figure in baseline.figures) and not rows.roles.protected:
        notes.append("The file has none of the model's protected columns, so fairness is not compared.")
    return notes


def _other_notes(reader: CellReader) -> list[str]:
    """How the file was read. New categories have a section of their own."""
    return [note for note in dict.fromkeys(reader.notes) if not note.endswith("They count as missing.")]


def _show(monitored: Monitored, listener: Listener) -> None:
    listener.say(f"Read {monitored.about['Now']}.")
    for note in (*monitored.notes, *monitored.new_categories_in_words()):
        listener.say(f"Note: {note}")
    shifts = monitored.shifts_table()
    listener.show_table(shifts[: _MOST_SHOWN + 1])
    if len(shifts) > _MOST_SHOWN + 1:
        listener.say(f"The other columns moved less: {listed(shifts['column'][_MOST_SHOWN + 1 :], 4)}.")
    changes = monitored.changes_table(of_groups=False)
    if len(changes):
        listener.show_table(changes)
    for line in (monitored.outcome, *(f"- {alarm}" for alarm in monitored.alarms)):
        listener.say(line)


def _log(monitored: Monitored, asked: Monitor, page: Path, listener: Listener) -> None:
    from mt_bench.tracking.monitoring import log_monitoring  # MLflow takes a second to import

    score, *columns = monitored.shifts
    metrics = {
        "alarms": len(monitored.alarms),
        "rows": monitored.n_rows,
        "score_psi": score.psi,
        "largest_column_psi": max(shift.psi for shift in columns),
        "rows_with_new_categories": max((new.n_rows for new in monitored.new_categories), default=0),
    }
    metrics |= {f"psi/{shift.name}": shift.psi for shift in columns}
    for change in monitored.changes:
        name = change.name.lower().replace(" ", "_")
        if not change.group:
            metrics |= {name: change.later.value, f"{name}_at_fit": change.earlier.value}
    parameters = {"model": asked.model, "data": asked.data, "max_psi": asked.max_psi}
    listener.say(log_monitoring(parameters, metrics, [monitored.outcome, *monitored.alarms], page))
