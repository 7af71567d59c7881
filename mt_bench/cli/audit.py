"""`mt-bench audit`."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_bench.cli import options, table_options
from mt_bench.errors import InputError, require_number
from mt_bench.files import require_writable_folder

if TYPE_CHECKING:
    import pandas as pd

    from mt_bench.constraints import Constraint
    from mt_bench.tables.cells import CellReader


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that `fit` saved, or any MLflow model URI")
    parser.add_argument("data", type=Path, metavar="DATA", help="a table, or a task file with constraints to audit")
    parser.add_argument(
        "--max-violation", type=float, metavar="X", help="exit with status 1 if a constraint's avg_violation is above X"
    )
    table_options.add_directions(parser)
    parser.add_argument("--target", metavar="COLUMN", help="for DIDI, or to hide from a model that names no columns")
    parser.add_argument("--rows", type=int, default=5000, metavar="N", help="probe around at most N (default: 5000)")
    parser.add_argument("--top", type=int, default=3, metavar="N", help="violations listed a constraint (default: 3)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seeds the sample and the probes")
    options.add_output(parser)
    table_options.add_reading(parser)


def execute(arguments: argparse.Namespace) -> int:
    import numpy as np
    import pandas as pd

    from mt_bench.auditing.violations import audit, worst_violations
    from mt_bench.cli.console import say, show_table
    from mt_bench.constraints.checks import population_constraints, shape_constraints
    from mt_bench.reporting.audit_plot import worst_in_words
    from mt_bench.reporting.tables import number

    limit, output = arguments.max_violation, arguments.output or Path("results")
    if limit is not None:
        require_number("--max-violation", limit, 0)
    for flag, least in (("rows", 1), ("top", 1), ("seed", 0)):
        require_number(f"--{flag}", getattr(arguments, flag), least, whole=True)
    require_writable_folder(output)
    model, reader, inputs, labels, constraints = _subject(arguments)
    shapes, populations = shape_constraints(constraints), population_constraints(constraints)
    sample = inputs.iloc[np.sort(np.random.default_rng(arguments.seed).permutation(len(inputs))[: arguments.rows])]
    reference = None if hasattr(model, "schema_") else inputs
    probing: dict[str, Any] = {"reference": reference, "random_state": arguments.seed}
    parts = [audit(model, sample, shapes, **probing)] if shapes else []
    parts += [audit(model, inputs, populations, y=labels, reference=inputs)] if populations else []
    found = pd.concat(parts, ignore_index=True)
    violated = [constraint for constraint, share in zip(shapes, found["pct_violation"], strict=False) if share > 0]
    worst = worst_violations(model, sample, violated, top=arguments.top, **probing) if violated else None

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
        say(line)
    for title, table in tables.items():
        show_table(table, title)
    figure = _curves(model, sample, shapes, reference, measured) if shapes else None
    paths = _write(output, [*lines, verdict], tables, found, figure)
    say(f"Wrote {', '.join(map(str, paths))}")
    say(verdict)
    return int(len(over) > 0)


def _subject(
    arguments: argparse.Namespace,
) -> "tuple[Any, CellReader, pd.DataFrame, pd.Series | None, list[Constraint]]":
    """The model, the file, the model's inputs, the labels if a constraint needs them, and the constraints."""
    from mt_bench.cli.predictors import open_model, read_inputs
    from mt_bench.constraints import DIDI
    from mt_bench.datasets.table_task import on_columns
    from mt_bench.tables.conforming import known_categories
    from mt_bench.tables.header import require_column

    spec, model = table_options.task_file_of(arguments.data), open_model(arguments.model)
    declared = [*(spec.constraints if spec else ()), *table_options.directions(arguments)]
    if not declared and not getattr(model, "constraints_", None):
        raise InputError("This model carries no constraints. Give --increasing, --decreasing or a task file as DATA.")
    target = arguments.target or getattr(spec or getattr(model, "origin_", None), "target", None)
    reading = table_options.reading_options(arguments, spec.reading if spec else None)
    named = [str(feature) for constraint in declared for feature in constraint.features]
    reader, inputs = read_inputs(model, spec.data if spec else arguments.data, reading, expected=named, target=target)
    constraints = [on_columns(constraint, list(map(str, inputs))) for constraint in declared] or model.constraints_
    labels = None
    if arguments.target:
        require_column(arguments.target, reader.sheet.names)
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


def _curves(model: Any, sample: "pd.DataFrame", shapes: list[Any], reference: Any, measured: str) -> Any:
    import matplotlib as mpl

    from mt_bench.auditing.curves import response_curves
    from mt_bench.reporting.audit_plot import response_figure
    from mt_bench.reporting.plots import STYLE

    with mpl.rc_context(STYLE):
        curves = response_curves(model, sample, shapes, reference=reference, zoom=True)
        return response_figure(curves, shapes, measured)


def _write(
    folder: Path, lines: list[str], tables: "dict[str, pd.DataFrame]", found: "pd.DataFrame", figure: Any
) -> list[Path]:
    import matplotlib as mpl

    from mt_bench.reporting.document import Document, write_csv
    from mt_bench.reporting.plots import STYLE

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
