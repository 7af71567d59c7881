"""What `fit` tells the user, on the screen and in its report: what it inferred, and how the model compares."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.listener import Listener
from mt_bench._utils.words import in_words, listed, number, percentage
from mt_bench.constraints import Constraint, ShapeConstraint
from mt_bench.constraints.checks import infer_schema, probed_constraints
from mt_bench.constraints.limits import output_range
from mt_bench.datasets.table_task import UserTable
from mt_bench.models.file import pickled_classes
from mt_bench.reporting.concerns import verdict_on
from mt_bench.schema.columns import Column, Schema
from mt_bench.workflows.fit.choosing import ChosenMethod
from mt_bench.workflows.fit.codes import likely_code_notes
from mt_bench.workflows.fit.fairness_notes import left_out_notes
from mt_bench.workflows.fit.giveaways import giveaway_warnings
from mt_bench.workflows.fit.held_out import HELD_OUT, member_records
from mt_bench.workflows.fit.rivals import Comparison
from mt_bench.workflows.fit.shape_notes import cost_lines, turning_point_lines
from mt_bench.workflows.fit.suggesting import objective_notes
from mt_bench.workflows.fit.trends import opposed_directions

_MOST_CATEGORIES_SHOWN = 6


# Before training.


def show_inferred(table: UserTable, estimator: Any, listener: Listener) -> list[str]:
    """Show what was read. Return the notes and warnings among it."""
    facts = about(table)
    listener.say(f"Read {facts.pop('Data')}.")
    listener.say(f"Target {facts.pop('Target')}")
    listener.say(facts.pop("Split"))
    for role, columns in facts.items():
        listener.say(f"{role}: {columns}.")
    listener.show_table(columns_table(table, estimator))
    lines = [f"Note: {note}" for note in _notes(table)]
    lines += _direction_warnings(table)
    lines += giveaway_warnings(table, _schema(table))
    for line in lines:
        listener.say(line)
    return lines


def about(table: UserTable) -> dict[str, str]:
    """The facts about the table, each under its heading."""
    facts = {
        "Data": f"{len(table.features):,} rows from {table.description}",
        "Target": f"{table.origin.target!r}: {_describe_target(table)}",
        "Split": _describe_split(table),
        "Weight": table.roles.weight,
        "Exposure": table.roles.exposure,
        "Offset, which the model corrects": table.roles.offset,
        "Incumbent, which is a rival and no input": table.roles.incumbent,
        "Protected, and hidden from the model": listed(table.roles.protected),
    }
    return {heading: text for heading, text in facts.items() if text}


def columns_table(table: UserTable, estimator: Any) -> pd.DataFrame:
    """A line for each feature."""
    schema = _schema(table)
    rows = schema.to_rows(table.features)
    lines = []
    for column, values in zip(schema.columns, rows.T, strict=True):
        constraints = [constraint for constraint in table.constraints if column.name in constraint.features]
        line = {
            "feature": column.name,
            "kind": column.kind,
            "values": _describe_values(column),
            "missing": _describe_gaps(column, table.features[column.name], values, estimator.learns_states),
            "constraints": ", ".join(type(constraint).__name__ for constraint in constraints),
        }
        lines.append(line)
    return pd.DataFrame(lines)


def _schema(table: UserTable) -> Schema:
    return infer_schema(table.roles.features(table.split.X_train), table.constraints, table.special)


def _describe_target(table: UserTable) -> str:
    classes = table.target.classes
    objective = table.objective
    if objective.objective == "ordinal":
        return f"ordered classes, {' < '.join(map(str, classes))}."
    if len(classes) == 2:
        negative, positive = classes
        return f"classification. The model gives the probability of {positive!r} rather than {negative!r}."
    if classes:
        return f"classification, {len(classes)} classes."
    if objective.objective == "quantile":
        return f"the quantiles {listed(f'{level:g}' for level in objective.levels)}."
    if objective.is_plain:
        return "regression."
    power = f", of power {objective.tweedie_power or 1.5:g}" if objective.objective == "tweedie" else ""
    text = f"{objective.objective} regression with a log link{power}."
    if table.roles.exposure:
        text += f" The model gives the rate for one unit of {table.roles.exposure!r}."
    return text


def _describe_split(table: UserTable) -> str:
    split = table.split
    roles = table.roles
    text = f"{split.y_train.count():,} labelled rows train the model, and {len(split.y_test):,} are held out."
    if roles.time:
        first = in_words(split.X_test[roles.time].min())
        text += f" Those have {roles.time!r} from {first} on, and the inner folds follow time too."
    elif table.rule.column:
        text += f" Those have {listed(table.rule.test_values)} in {table.rule.column!r}."
    if roles.group:
        start = "The inner folds keep" if table.rule.column else "Every split keeps"
        text += f" {start} the rows of one {roles.group!r} together."
    n_unlabelled = int(table.target.labels.isna().sum())
    if n_unlabelled:
        text += f" {n_unlabelled:,} rows have no target and count as unlabelled."
    return text


def _describe_values(column: Column) -> str:
    if not column.categories:
        low, high = column.to_values(np.array([column.low, column.high]))
        return f"{in_words(low)} to {in_words(high)}"
    separator = " < " if column.kind == "ordinal" else ", "
    text = separator.join(map(str, column.categories[:_MOST_CATEGORIES_SHOWN]))
    if len(column.categories) > _MOST_CATEGORIES_SHOWN:
        text += f", ... ({len(column.categories):,} in all)"
    return text


def _describe_gaps(column: Column, cells: pd.Series, values: Array, learns_states: bool) -> str:
    n_gaps = int(cells.isna().sum())
    n_codes = int(column.special.holds(values).sum()) if column.special else 0
    counts = []
    if n_gaps:
        counts.append(f"{n_gaps:,}")
    if n_codes:
        counts.append(f"{n_codes:,} coded")
    if not counts:
        return ""
    if column.kind == "category" or learns_states:
        treatment = "kept apart"
    else:
        (fill,) = column.to_values(np.array([column.fill]))
        treatment = f"filled with {in_words(fill)}"
    return f"{' and '.join(counts)}, {treatment}"


def _notes(table: UserTable) -> list[str]:
    schema = _schema(table)
    notes = [*table.notes, *likely_code_notes(schema, schema.to_rows(table.features)), *left_out_notes(table)]
    if not table.constraints:
        notes.append("no constraint was declared. Give --increasing, --decreasing or a task file.")
    if table.target.classes:
        return notes
    labels = table.split.y_train
    if not table.objective.objective:
        notes += objective_notes(labels)
    if table.objective.loss_name != "deviance":  # under which a bound is on the mean, and not on each label
        low, high = output_range(table.constraints)
        n_outside = int(((labels < low) | (labels > high)).sum())
        if n_outside:
            notes.append(
                f"{n_outside:,} training label(s) lie outside the Bounded range, where no prediction can follow."
            )
    return notes


def _direction_warnings(table: UserTable) -> list[str]:
    X = table.split.X_train
    labels = table.split.y_train
    classes = table.target.classes
    advice = "Check the direction"
    if table.objective.objective == "ordinal":
        labels = labels.cat.codes.where(labels.notna())
        advice += ", and the --order of the classes"
    elif len(classes) > 1:
        advice += f", and that {classes[1]!r} is the class that you mean (--positive)"
    elif table.roles.exposure:
        labels = labels / X[table.roles.exposure]
    if table.roles.offset:  # the directions are about the correction, of which the labels' trend says little
        return []
    opposed = opposed_directions(X, labels, table.constraints, _schema(table))
    return [
        f"Warning: the data run against {constraint}: its partial rank correlation with the target is "
        f"{correlation:+.2f}. {advice}."
        for constraint, correlation in opposed.items()
    ]


# After training.


def show_members(estimator: Any, listener: Listener) -> None:
    members = members_table(estimator)
    if len(members):
        listener.show_table(members)
    for warning in budget_warnings(estimator, "the model"):
        listener.say(warning)


def members_table(estimator: Any) -> pd.DataFrame:
    """A line for each member of a blend. It is empty for any other estimator."""
    lines = [
        {
            "member": record["member"],
            "loss in the inner folds": number(record["held_out_loss"]),
            "weight": f"{record['weight']:.2f}",
            "seconds": f"{record['seconds']:.1f}",
        }
        for record in member_records(estimator)
    ]
    return pd.DataFrame(lines)


def budget_warnings(estimator: Any, name: str) -> list[str]:
    """One if a time budget cut the fit short, and else none. `name` is what it calls the estimator."""
    cut_short = [record["member"] for record in member_records(estimator) if record["cut_short"]]
    if not cut_short:
        return []
    return [
        f"Warning: the time budget cut the training of {name} short, at {listed(cut_short)}. So the result depends "
        "on the machine's speed, and a repeat may differ. Raise blend.time_budget, or leave it out."
    ]


def show_comparison(table: UserTable, comparison: Comparison, listener: Listener) -> None:
    lines = []
    for result in comparison:
        figures = {name: number(value) for name, value in result.figures.items()}
        if "pct_violation" in figures:
            figures["pct_violation"] = percentage(result.figures["pct_violation"])
        lines.append({"model": result.name, **figures})
    listener.show_table(pd.DataFrame(lines).fillna(""))
    chosen = comparison.chosen
    listener.say(what_is_scored(table, len(chosen.judged.labels)))
    if comparison.incumbent:
        listener.say(comparison.incumbent.explanation)
    for rival in filter(None, (comparison.unbound, *comparison.incumbents, comparison.yardstick)):
        ratio = chosen.loss_over(rival)
        if not np.isnan(ratio.value):
            interval = ", with a 95% interval" if ratio.has_interval else ""
            listener.say(
                f"The loss of {chosen.name} is {ratio.shown('.3f')} times that of {rival.name}{interval}: "
                f"{verdict_on(ratio)}."
            )
    for line in cost_lines(comparison.shape_cost):
        listener.say(line)


def what_is_scored(table: UserTable, n_scored: int) -> str:
    n_held_out = len(table.split.y_test)

    def at_most(n_rows: int) -> str:
        return f"a sample of {n_rows:,}" if n_held_out > n_rows else f"all {n_held_out:,}"

    text = f"Scores are from {at_most(n_scored)} held-out rows."
    if probed_constraints(table.constraints):
        text += f" Violations are from probes around {at_most(HELD_OUT.probed)}."
    return text


def claims(table: UserTable, chosen: ChosenMethod) -> list[str]:
    """What the fitted estimator does with each constraint, where its curves turn, and any bound that it misses."""
    headings = {
        "guaranteed": "Guaranteed by construction",
        "encouraged": "Encouraged in training, not guaranteed",
        "unsupported": f"Only measured, as {chosen.choice.label} is an unconstrained baseline",
    }
    names_by_support: dict[str, list[str]] = {support: [] for support in headings}
    for constraint in table.constraints:
        support = chosen.estimator.support_of(constraint) if chosen.takes_constraints else "unsupported"
        names_by_support[support].append(_with_scale(constraint))
    lines = [f"{headings[support]}: {', '.join(names)}." for support, names in names_by_support.items() if names]
    if chosen.takes_constraints:
        lines += turning_point_lines(table.constraints, chosen.estimator)
    return lines + [f"Warning: {sentence}" for sentence in chosen.estimator.missed_bounds_]


def _with_scale(constraint: Constraint) -> str:
    is_on_a_link = isinstance(constraint, ShapeConstraint) and (constraint.on_logit or constraint.on_log)
    return constraint.stated() if is_on_a_link else str(constraint)


def show_saved(path: Path, listener: Listener) -> None:
    listener.say(f"Saved the model to {path}")
    pickled = pickled_classes(path)
    if pickled:
        listener.say(
            f"Note: the file holds a pickle of {', '.join(pickled)}. Loading it runs code, and needs the same "
            "versions of the libraries that it uses."
        )
