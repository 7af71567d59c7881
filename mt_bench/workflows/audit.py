"""Auditing a saved model on a user's table, and writing the report."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd

from mt_bench.auditing.curves import response_curves
from mt_bench.auditing.violations import audit, worst_violations
from mt_bench.constraints import DIDI, Constraint, Decreasing, Increasing
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.datasets.table_task import TableSpec, on_columns, special_on_columns
from mt_bench.datasets.task_file import task_file_of
from mt_bench.errors import InputError, require_number
from mt_bench.files import require_writable_folder
from mt_bench.listener import Listener
from mt_bench.reporting.audit_plot import response_figure, worst_in_words
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.plots import STYLE
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import known_categories
from mt_bench.tables.header import require_column
from mt_bench.tables.options import ReadingOptions
from mt_bench.words import number
from mt_bench.workflows.predictors import open_model, read_inputs


@dataclass(frozen=True)
class Audit:
    """The arguments of `audit`."""

    model: str
    data: Path
    max_violation: float | None
    increasing: list[str]
    decreasing: list[str]
    target: str | None
    rows: int
    top: int
    seed: int
    output: Path | None
    no_pickle: bool
    special: list[tuple[str, str]]


def audit_file(asked: Audit, reading: ReadingOptions, listener: Listener) -> bool:
    """Return whether no violation is above the limit."""
    limit, output = asked.max_violation, asked.output or Path("results")
    if limit is not None:
        require_number("--max-violation", limit, 0)
    for flag, least in (("rows", 1), ("top", 1), ("seed", 0)):
        require_number(f"--{flag}", getattr(asked, flag), least, whole=True)
    require_writable_folder(output)
    model, reader, inputs, labels, constraints = _subject(asked, reading, spec := task_file_of(asked.data))
    special = special_on_columns([*(spec.special.items() if spec else ()), *asked.special], list(map(str, inputs)))
    shapes, populations = shape_constraints(constraints), population_constraints(constraints)
    sample = inputs.iloc[np.sort(np.random.default_rng(asked.seed).permutation(len(inputs))[: asked.rows])]
    reference = None if hasattr(model, "schema_") else inputs
    probing: dict[str, Any] = {"reference": reference, "random_state": asked.seed, "special": special}
    parts = [audit(model, sample, shapes, **probing)] if shapes else []
    parts += [audit(model, inputs, populations, y=labels, reference=inputs)] if populations else []
    found = pd.concat(parts, ignore_index=True)
    violated = [constraint for constraint, share in zip(shapes, found["pct_violation"], strict=False) if share > 0]
    worst = worst_violations(model, sample, violated, top=asked.top, **probing) if violated else None

    classes = np.asarray(getattr(model, "classes_", ())).tolist()
    measured = f"probability of {classes[1]!r}" if len(classes) == 2 else "prediction"
    probed = "all" if len(sample) == len(inputs) else f"a sample of {len(sample):,} of the"
    lines = [f"Note: {note}" for note in (*reader.notes, *(note for part in parts for note in part.attrs["notes"]))]
    if shapes:
        lines.append(f"Probed the {measured} around {probed} {len(inputs):,} rows of {reader.sheet.path}.")
    shown = found.drop(columns="tolerance").dropna(axis=1, how="all").fillna("")
    tables = {"Violations": shown.map(lambda cell: number(cell) if isinstance(cell, float) else cell)}
    if worst is not None:
        tables["The worst violations"] = worst_in_words(worst, sample.index)
    # Rounding noise below the audit's tolerance is no violation, even under a limit of 0.
    over = [] if limit is None else found["constraint"][(found["avg_violation"] > limit) & (found["pct_violation"] > 0)]
    if len(over):
        verdict = f"Failed: avg_violation is above {limit:g} for {', '.join(over)}."
    elif (found["pct_violation"] > 0).any():
        verdict = "Violations were found." if limit is None else f"Passed: no avg_violation is above {limit:g}."
    else:
        verdict = "No violation was found. An audit samples, so this is evidence and not proof."
    for line in lines:
        listener.say(line)
    for title, table in tables.items():
        listener.show_table(table, title)
    figure = _curves(model, sample, shapes, reference, special, measured) if shapes else None
    paths = _write(output, [*lines, verdict], tables, found, figure)
    listener.say(f"Wrote {', '.join(map(str, paths))}")
    listener.say(verdict)
    return not len(over)


def _subject(
    asked: Audit, reading: ReadingOptions, spec: TableSpec | None
) -> tuple[Any, CellReader, pd.DataFrame, pd.Series | None, list[Constraint]]:
    """The model, the file, the model's inputs, the labels if a constraint needs them, and the constraints."""
    model = open_model(asked.model, allow_pickle=not asked.no_pickle)
    declared = [
        *(spec.constraints if spec else ()),
        *map(Increasing, asked.increasing),
        *map(Decreasing, asked.decreasing),
    ]
    if not declared and not getattr(model, "constraints_", None):
        raise InputError("This model carries no constraints. Give --increasing, --decreasing or a task file as DATA.")
    target = asked.target or getattr(spec or getattr(model, "origin_", None), "target", None)
    reading = reading.over(spec.reading) if spec else reading
    named = [str(feature) for constraint in declared for feature in constraint.features]
    reader, inputs = read_inputs(model, spec.data if spec else asked.data, reading, expected=named, target=target)
    constraints = [on_columns(constraint, list(map(str, inputs))) for constraint in declared] or model.constraints_
    labels = None
    if asked.target:
        require_column(asked.target, reader.sheet.names)
    if any(isinstance(constraint, DIDI) for constraint in constraints):
        if target is None:
            raise InputError("DIDI is measured against the labels. Name their column with --target.")
        name = require_column(target, reader.sheet.names)
        if hasattr(model, "classes_"):
            labels = known_categories(text := reader.values(name, "text"), model.classes_)
            if len(strange := text[labels.isna() & text.notna()]):
                raise InputError(f"Row {strange.index[0]} has the class {strange.iloc[0]!r}, which the model lacks.")
        else:
            labels = reader.values(name, "number")
    return model, reader, inputs, labels, constraints


def _curves(model: Any, sample: pd.DataFrame, shapes: list[Any], reference: Any, special: Any, measured: str) -> Any:
    with mpl.rc_context(STYLE):
        curves = response_curves(model, sample, shapes, reference=reference, zoom=True, special=special)
        return response_figure(curves, shapes, measured)


def _write(
    folder: Path, lines: list[str], tables: dict[str, pd.DataFrame], found: pd.DataFrame, figure: Any
) -> list[Path]:
    document = Document("mt-bench audit")
    for line in lines:
        document.text(line)
    for title, table in tables.items():
        document.heading(title)
        document.table(table)
    if figure is not None:
        with mpl.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Glyph")  # a name in a script that the font lacks
            document.heading("Response curves")
            document.text("Values far from all the others are probed, but not drawn.")
            document.figure("audit-curves", "The response along each constrained feature", figure)
    write_csv(found, folder / "audit.csv")
    return [folder / "audit.csv", *document.write(folder, "audit")]
