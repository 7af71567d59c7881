"""What `fit` tells the user: what it inferred, and how the model compares with an unconstrained one."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench.auditing.violations import audit, summarise
from mt_bench.bench.evaluation import Part
from mt_bench.bench.methods import METHODS
from mt_bench.bench.scores import score
from mt_bench.cli.console import say, show_table
from mt_bench.constraints.checks import infer_schema, population_constraints, shape_constraints
from mt_bench.datasets.table_task import UserTable
from mt_bench.fitting.trends import opposed_directions
from mt_bench.reporting.audit_plot import in_words
from mt_bench.reporting.tables import number
from mt_bench.schema.columns import Column

SCORED_ROWS, AUDITED_ROWS = 10_000, 1_000  # of the held-out rows, so that checking stays cheap beside training


def show_inferred(table: UserTable) -> list[str]:
    """Print what was read. Return the notes and warnings among it."""
    split, target, name = table.split, table.target, table.origin.target
    say(f"Read {len(table.features):,} rows from {table.description}.")
    if len(target.classes) == 2:
        no, yes = target.classes
        say(f"Target {name!r}: classification. The model gives the probability of {yes!r} rather than {no!r}.")
    else:
        say(f"Target {name!r}: {target.problem}{f', {len(target.classes)} classes' if target.classes else ''}.")
    unlabelled = int(target.labels.isna().sum())
    say(
        f"{split.y_train.count():,} labelled rows train the model, and {len(split.y_test):,} are held out."
        + (f" {unlabelled:,} rows have no target and count as unlabelled." if unlabelled else "")
    )
    described = [
        {
            "feature": column.name,
            "kind": column.kind,
            "values": _values(column),
            "missing": _gaps(column, int(table.features[column.name].isna().sum())),
            "constraints": ", ".join(type(c).__name__ for c in table.constraints if column.name in c.features),
        }
        for column in infer_schema(split.X_train, table.constraints).columns
    ]
    show_table(pd.DataFrame(described))
    notes = [f"Note: {note}" for note in table.notes]
    if not table.constraints:
        notes.append("Note: no constraint was declared. Give --increasing, --decreasing or a task file.")
    other = f", and that {target.classes[1]!r} is the class that you mean (--positive)" if target.classes[1:] else ""
    for constraint, correlation in opposed_directions(split.X_train, split.y_train, table.constraints).items():
        notes.append(
            f"Warning: the data run against {constraint}: its partial rank correlation with the target is "
            f"{correlation:+.2f}. Check the direction{other}."
        )
    for note in notes:
        say(note)
    return notes


def _values(column: Column) -> str:
    if column.categories:
        more = f", ... ({len(column.categories):,} in all)" if len(column.categories) > 6 else ""
        return (" < " if column.kind == "ordinal" else ", ").join(map(str, column.categories[:6])) + more
    return " to ".join(map(in_words, column.to_values(np.array([column.low, column.high]))))


def _gaps(column: Column, count: int) -> str:
    if not count:
        return ""
    if column.kind == "category":
        return f"{count:,}, kept apart"
    return f"{count:,}, filled with {in_words(column.to_values(np.array([column.fill]))[0])}"


def held_out_figures(model: Any, table: UserTable) -> dict[str, float]:
    scored = Part(table.split.X_test, table.split.y_test).sample(SCORED_ROWS)
    figures = {f"test_{name}": value for name, value in score(model, scored.X, scored.y).items()}
    if shapes := shape_constraints(table.constraints):
        figures |= summarise(audit(model, scored.sample(AUDITED_ROWS).X, shapes, reference=table.split.X_train))
    if populations := population_constraints(table.constraints):
        figures |= summarise(audit(model, scored.X, populations, y=scored.y, reference=scored.X))
    return figures


def show_comparison(
    table: UserTable, method: str, model: Any, ours: dict[str, float], unconstrained: dict[str, float]
) -> None:
    rows = [
        {"model": name, **{metric: number(value) for metric, value in figures.items()}}
        for name, figures in ((method, ours), ("unconstrained trees", unconstrained))
    ]
    show_table(pd.DataFrame(rows))
    held = len(table.split.y_test)
    scored, audited = (f"a sample of {n:,}" if held > n else f"all {held:,}" for n in (SCORED_ROWS, AUDITED_ROWS))
    probed = f" Violations are from probes around {audited}." if shape_constraints(table.constraints) else ""
    say(f"Scores are from {scored} held-out rows.{probed}")
    meanings = {
        "guaranteed": "Guaranteed by construction",
        "encouraged": "Encouraged in training, not guaranteed",
        "unsupported": f"Only measured, as {method} is an unconstrained baseline",
    }
    supports = {c: model.support_of(c) if METHODS[method].constrained else "unsupported" for c in table.constraints}
    for support, meaning in meanings.items():
        if listed := [str(c) for c in table.constraints if supports[c] == support]:
            say(f"{meaning}: {', '.join(listed)}.")
    for sentence in model.missed_bounds_:
        say(f"Warning: {sentence}")
