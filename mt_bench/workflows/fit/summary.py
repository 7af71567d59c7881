"""What `fit` tells the user, on the screen and in its report: what it inferred, and how the model compares."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.listener import Listener
from mt_bench._utils.words import in_words, listed, number
from mt_bench.constraints.checks import infer_schema, probed_constraints
from mt_bench.constraints.limits import output_range
from mt_bench.datasets.table_task import UserTable
from mt_bench.models.file import pickled_classes
from mt_bench.reporting.validation import verdict_on
from mt_bench.schema.columns import Column, Schema
from mt_bench.workflows.fit.codes import likely_code_notes
from mt_bench.workflows.fit.rivals import HELD_OUT, Field
from mt_bench.workflows.fit.suggesting import objective_note
from mt_bench.workflows.fit.trends import opposed_directions


def about(table: UserTable) -> dict[str, str]:
    roles = table.roles
    found = {
        "Data": f"{len(table.features):,} rows from {table.description}",
        "Target": _target(table),
        "Split": _split(table),
    }
    beside = {
        "Weight": roles.weight,
        "Exposure": roles.exposure,
        "Protected, and hidden from the model": listed(roles.protected),
    }
    return found | {name: columns for name, columns in beside.items() if columns}


def _target(table: UserTable) -> str:
    target, objective, name = table.target, table.objective, table.origin.target
    if objective.objective == "ordinal":
        return f"{name!r}: ordered classes, {' < '.join(map(str, target.classes))}."
    if len(target.classes) == 2:
        no, yes = target.classes
        return f"{name!r}: classification. The model gives the probability of {yes!r} rather than {no!r}."
    if objective.objective == "quantile":
        return f"{name!r}: the quantiles {listed(f'{level:g}' for level in objective.levels)}."
    if not objective.is_plain:
        power = f", of power {objective.tweedie_power or 1.5:g}" * (objective.objective == "tweedie")
        rate = f" The model gives the rate for one unit of {table.roles.exposure!r}." * bool(table.roles.exposure)
        return f"{name!r}: {objective.objective} regression with a log link{power}.{rate}"
    return f"{name!r}: {target.problem}{f', {len(target.classes)} classes' if target.classes else ''}."


def _split(table: UserTable) -> str:
    split, roles, unlabelled = table.split, table.roles, int(table.target.labels.isna().sum())
    words = f"{split.y_train.count():,} labelled rows train the model, and {len(split.y_test):,} are held out."
    if roles.time:
        first = in_words(split.X_test[roles.time].min())
        words += f" Those have {roles.time!r} from {first} on, and the inner folds follow time too."
    elif table.rule.column:
        words += f" Those have {listed(table.rule.values)} in {table.rule.column!r}."
    if roles.group:
        keeper = "The inner folds keep" if table.rule.column else "Every split keeps"
        words += f" {keeper} the rows of one {roles.group!r} together."
    return words + f" {unlabelled:,} rows have no target and count as unlabelled." * bool(unlabelled)


def _schema(table: UserTable) -> Schema:
    return infer_schema(table.roles.inputs(table.split.X_train), table.constraints, table.special)


def columns_table(table: UserTable, estimator: Any) -> pd.DataFrame:
    rows = (schema := _schema(table)).to_rows(table.features)
    described = [
        {
            "feature": column.name,
            "kind": column.kind,
            "values": _values(column),
            "missing": _gaps(column, table.features[column.name], rows[:, at], estimator.learns_states),
            "constraints": ", ".join(type(c).__name__ for c in table.constraints if column.name in c.features),
        }
        for at, column in enumerate(schema.columns)
    ]
    return pd.DataFrame(described)


def show_inferred(table: UserTable, estimator: Any, listener: Listener) -> list[str]:
    """Show what was read. Return the notes and warnings among it."""
    facts = about(table)
    for line in (f"Read {facts.pop('Data')}.", f"Target {facts.pop('Target')}", facts.pop("Split")):
        listener.say(line)
    for name, columns in facts.items():
        listener.say(f"{name}: {columns}.")
    listener.show_table(columns_table(table, estimator))
    for note in (notes := [*(f"Note: {note}" for note in _notes(table)), *_warnings(table)]):
        listener.say(note)
    return notes


def _notes(table: UserTable) -> list[str]:
    schema, labels = _schema(table), table.split.y_train
    notes = [*table.notes, *likely_code_notes(schema, schema.to_rows(table.features))]
    if not table.constraints:
        notes.append("no constraint was declared. Give --increasing, --decreasing or a task file.")
    if not table.target.classes and not table.objective.objective:
        notes += objective_note(labels)
    if not table.target.classes and table.objective.loss_name != "deviance":
        low, high = output_range(table.constraints)
        if outside := int(((labels < low) | (labels > high)).sum()):
            notes.append(
                f"{outside:,} training label(s) lie outside the Bounded range, where no prediction can follow."
            )
    return notes


def _warnings(table: UserTable) -> list[str]:
    X, labels, classes = table.split.X_train, table.split.y_train, table.target.classes
    other = f", and that {classes[1]!r} is the class that you mean (--positive)" if classes[1:] else ""
    if table.objective.objective == "ordinal":
        labels, other = labels.cat.codes.where(labels.notna()), ", and the --order of the classes"
    elif table.roles.exposure:
        labels = labels / X[table.roles.exposure]
    return [
        f"Warning: the data run against {constraint}: its partial rank correlation with the target is "
        f"{correlation:+.2f}. Check the direction{other}."
        for constraint, correlation in opposed_directions(X, labels, table.constraints, _schema(table)).items()
    ]


def _values(column: Column) -> str:
    if column.categories:
        more = f", ... ({len(column.categories):,} in all)" if len(column.categories) > 6 else ""
        return (" < " if column.kind == "ordinal" else ", ").join(map(str, column.categories[:6])) + more
    return " to ".join(map(in_words, column.to_values(np.array([column.low, column.high]))))


def _gaps(column: Column, cells: pd.Series, values: Array, learns_states: bool) -> str:
    n_gaps, n_codes = int(cells.isna().sum()), int(column.special.holds(values).sum()) if column.special else 0
    if not (counts := " and ".join([f"{n_gaps:,}"] * bool(n_gaps) + [f"{n_codes:,} coded"] * bool(n_codes))):
        return ""
    if column.kind == "category" or learns_states:
        return f"{counts}, kept apart"
    return f"{counts}, filled with {in_words(column.to_values(np.array([column.fill]))[0])}"


def what_is_scored(table: UserTable, n_scored: int, n_probed: int) -> str:
    held = len(table.split.y_test)
    scored, audited = (f"a sample of {n:,}" if held > n else f"all {held:,}" for n in (n_scored, n_probed))
    probed = f" Violations are from probes around {audited}." if probed_constraints(table.constraints) else ""
    return f"Scores are from {scored} held-out rows.{probed}"


def show_comparison(table: UserTable, field: Field, listener: Listener) -> None:
    rows = [{"model": each.name, **{name: number(v) for name, v in each.figures.items()}} for each in field]
    listener.show_table(pd.DataFrame(rows))
    listener.say(what_is_scored(table, len(field.own.judged.labels), HELD_OUT.probed))
    for other in filter(None, (field.unbound, field.yardstick)):
        ratio = field.own.loss_over(other)
        if not np.isnan(ratio.value):
            interval = ", with a 95% interval" if ratio.has_interval else ""
            listener.say(
                f"The loss of {field.own.name} is {ratio.shown('.3f')} times that of {other.name}{interval}: "
                f"{verdict_on(ratio)}."
            )


def members_table(estimator: Any) -> pd.DataFrame:
    if (members := pd.DataFrame(getattr(estimator, "member_records_", None))).empty:
        return members
    shown = {"member": members["member"], "loss in the inner folds": members["held_out_loss"].map(number)}
    shown |= {"weight": members["weight"].map("{:.2f}".format), "seconds": members["seconds"].map("{:.1f}".format)}
    return pd.DataFrame(shown)


def show_members(estimator: Any, listener: Listener) -> None:
    members = members_table(estimator)
    if len(members):
        listener.show_table(members)
    for warning in budget_warnings(estimator, "the model"):
        listener.say(warning)


def budget_warnings(estimator: Any, name: str) -> list[str]:
    """One if a time budget cut the fit short, and else none. `name` is what it calls the estimator."""
    cut_short = [record["member"] for record in getattr(estimator, "member_records_", ()) if record["cut_short"]]
    if not cut_short:
        return []
    return [
        f"Warning: the time budget cut the training of {name} short, at {listed(cut_short)}. So the result depends "
        "on the machine's speed, and a repeat may differ. Raise blend.time_budget, or leave it out."
    ]


def claims(table: UserTable, method: str, model: Any) -> list[str]:
    """`model` is None for a baseline, which was given no constraint."""
    meanings = {
        "guaranteed": "Guaranteed by construction",
        "encouraged": "Encouraged in training, not guaranteed",
        "unsupported": f"Only measured, as {method} is an unconstrained baseline",
    }
    supports = {c: "unsupported" if model is None else model.support_of(c) for c in table.constraints}
    named = {meaning: [str(c) for c in table.constraints if supports[c] == own] for own, meaning in meanings.items()}
    lines = [f"{meaning}: {', '.join(names)}." for meaning, names in named.items() if names]
    return lines + [f"Warning: {sentence}" for sentence in getattr(model, "missed_bounds_", ())]


def show_saved(path: Path, listener: Listener) -> None:
    listener.say(f"Saved the model to {path}")
    if pickled := pickled_classes(path):
        listener.say(
            f"Note: the file holds a pickle of {', '.join(pickled)}. Loading it runs code, and needs the same "
            "versions of the libraries that it uses."
        )
