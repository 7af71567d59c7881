"""What `fit` tells the user: what it inferred, and how the model compares with others."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.bench.bootstrap import Estimate, resample
from mt_bench.constraints.checks import infer_schema, shape_constraints
from mt_bench.datasets.table_task import UserTable
from mt_bench.fitting.codes import likely_code_notes
from mt_bench.fitting.trends import opposed_directions
from mt_bench.listener import Listener
from mt_bench.models.file import pickled_classes
from mt_bench.schema.columns import Column
from mt_bench.words import in_words, number

_FEWEST_COMPARED = 20  # held-out rows, under which a bootstrap says little


def show_inferred(table: UserTable, estimator: Any, listener: Listener) -> list[str]:
    """Show what was read. Return the notes and warnings among it."""
    split, target, name = table.split, table.target, table.origin.target
    listener.say(f"Read {len(table.features):,} rows from {table.description}.")
    if len(target.classes) == 2:
        no, yes = target.classes
        listener.say(f"Target {name!r}: classification. The model gives the probability of {yes!r} rather than {no!r}.")
    else:
        listener.say(
            f"Target {name!r}: {target.problem}{f', {len(target.classes)} classes' if target.classes else ''}."
        )
    unlabelled = int(target.labels.isna().sum())
    listener.say(
        f"{split.y_train.count():,} labelled rows train the model, and {len(split.y_test):,} are held out."
        + (f" {unlabelled:,} rows have no target and count as unlabelled." if unlabelled else "")
    )
    schema = infer_schema(split.X_train, table.constraints, table.special)
    rows = schema.to_rows(table.features)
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
    listener.show_table(pd.DataFrame(described))
    notes = [f"Note: {note}" for note in table.notes]
    notes += [f"Note: {note}" for note in likely_code_notes(schema, rows)]
    if not table.constraints:
        notes.append("Note: no constraint was declared. Give --increasing, --decreasing or a task file.")
    other = f", and that {target.classes[1]!r} is the class that you mean (--positive)" if target.classes[1:] else ""
    for constraint, correlation in opposed_directions(split.X_train, split.y_train, table.constraints, schema).items():
        notes.append(
            f"Warning: the data run against {constraint}: its partial rank correlation with the target is "
            f"{correlation:+.2f}. Check the direction{other}."
        )
    for note in notes:
        listener.say(note)
    return notes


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


def show_comparison(
    table: UserTable, figures: Mapping[str, Mapping[str, float]], counts: tuple[int, int], listener: Listener
) -> None:
    """`counts` are the most rows that were scored, and that were probed around."""
    rows = [{"model": name, **{metric: number(v) for metric, v in own.items()}} for name, own in figures.items()]
    listener.show_table(pd.DataFrame(rows))
    held = len(table.split.y_test)
    scored, audited = (f"a sample of {n:,}" if held > n else f"all {held:,}" for n in counts)
    probed = f" Violations are from probes around {audited}." if shape_constraints(table.constraints) else ""
    listener.say(f"Scores are from {scored} held-out rows.{probed}")


def show_members(estimator: Any, listener: Listener) -> None:
    if records := getattr(estimator, "member_records_", None):
        members = pd.DataFrame(records)
        shown = {"member": members["member"], "loss in the inner folds": members["held_out_loss"].map(number)}
        shown |= {"weight": members["weight"].map("{:.2f}".format), "seconds": members["seconds"].map("{:.1f}".format)}
        listener.show_table(pd.DataFrame(shown))
        if members["cut_short"].any():
            listener.say("Note: the time budget cut training short. For more, give --set blend.time_budget=SECONDS.")


def show_gain(losses: Mapping[str, Array], listener: Listener) -> None:
    """`losses` has each held-out row's, first for the model and then for the one that it is measured against."""
    (name, ours), (other, theirs) = losses.items()
    if len(ours) < _FEWEST_COMPARED or not 0 < theirs.sum() < np.inf:
        return
    counts = resample(len(ours))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = Estimate.of(ours.sum() / theirs.sum(), counts @ ours / (counts @ theirs))
    verdict = "better" if ratio.high < 1 else "worse" if ratio.low > 1 else "within the noise"
    listener.say(f"The loss of {name} is {ratio.shown('.3f')} times that of {other}, with a 95% interval: {verdict}.")


def show_claims(table: UserTable, method: str, model: Any, listener: Listener) -> None:
    """`model` is None for a baseline, which was given no constraint."""
    meanings = {
        "guaranteed": "Guaranteed by construction",
        "encouraged": "Encouraged in training, not guaranteed",
        "unsupported": f"Only measured, as {method} is an unconstrained baseline",
    }
    supports = {c: "unsupported" if model is None else model.support_of(c) for c in table.constraints}
    for support, meaning in meanings.items():
        if listed := [str(c) for c in table.constraints if supports[c] == support]:
            listener.say(f"{meaning}: {', '.join(listed)}.")
    for sentence in getattr(model, "missed_bounds_", ()):
        listener.say(f"Warning: {sentence}")


def show_saved(path: Path, listener: Listener) -> None:
    listener.say(f"Saved the model to {path}")
    if pickled := pickled_classes(path):
        listener.say(
            f"Note: the file holds a pickle of {', '.join(pickled)}. Loading it runs code, and needs the same "
            "versions of the libraries that it uses."
        )
