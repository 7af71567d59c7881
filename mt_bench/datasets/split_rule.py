"""Which of a user's rows are held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.words import in_words, listed
from mt_bench.datasets.roles import Roles
from mt_bench.datasets.task import N_FOLDS, Split
from mt_bench.errors import InputError, require_number, unknown
from mt_bench.schema.splitting import Ties
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import known_categories
from mt_bench.tables.header import require_column
from mt_bench.tables.inference import Target

_USUAL_SHARE = 0.2


@dataclass(frozen=True)
class SplitRule:
    """Hold out `test_size` of the labelled rows at random, or the rows whose `column` holds one of `test`.

    With `time` it is the latest rows: that share, those with one of `test`, or those from the `cutoff` on.
    """

    test_size: float | None = None
    seed: int | None = None
    column: str | None = None
    test: str | tuple[str, ...] | None = None
    time: str | None = None
    cutoff: str | None = None

    def __post_init__(self) -> None:
        if self.test_size is not None:
            require_number("The test size", self.test_size, 0, 0.9, above=True)
        if self.seed is not None:
            require_number("The split's seed", self.seed, 0, 2**32 - 1, whole=True)
        given = {name for name, value in vars(self).items() if value not in (None, ())}
        if "time" in given:
            if len(given) > 2 or given & {"seed", "column"}:
                raise InputError("A split by time takes one of a cut-off, test values and a test size, and no seed.")
        elif "cutoff" in given or ("test" in given and "column" not in given):
            raise InputError(
                "A cut-off or test values need their column. Give --time, or in `split` `time` or `column`."
            )
        elif "column" in given and given != {"column", "test"}:
            raise InputError("A split takes either `test_size` and `seed`, or both `column` and `test`.")

    @property
    def values(self) -> list[str]:
        return [] if self.test is None else list(map(str, self.test)) if isinstance(self.test, tuple) else [self.test]


def split_table(
    reader: CellReader, table: pd.DataFrame, name: str, target: Target, rule: SplitRule, roles: Roles
) -> Split:
    """`table` has the features, the columns of `roles`, and the labels under `name`."""
    known, ties = table[name].notna().to_numpy(), roles.ties(table)
    if rule.column is None and ties is None:
        split = _at_random(table, name, target, rule)
    else:
        if rule.column is not None:
            is_test = _with_values(reader, require_column(rule.column, reader.sheet.names), rule.values)
        elif rule.test or rule.cutoff is not None:
            is_test = _latest(reader, table[roles.time], rule)
        else:
            assert ties is not None
            is_test = _by_ties(ties, known, rule, roles)
        if roles.group:
            _check_groups(reader, table[roles.group], known, is_test)
        # An unlabelled row of a held-out group, or of the future, is not for training either.
        split = Split.of(table[~is_test if ties else ~(is_test & known)], table[is_test & known], name)
    if len(split.y_test) < 2 or split.y_train.count() < 5:
        raise InputError(
            f"The split leaves {split.y_train.count()} labelled rows for training and {len(split.y_test)} for testing. "
            "It needs at least 5 and 2: supply more rows, or change the split."
        )
    if split.y_train.nunique() < len(target.classes):
        raise InputError(f"A class of {name!r} occurs only in the test rows. Supply more of it, or change the split.")
    for side, rows in (("training", split.X_train[split.y_train.notna()]), ("test", split.X_test)):
        if roles.weight and not rows[roles.weight].any():
            raise InputError(f"Every {side} row has 0 in {roles.weight!r}. Correct the weights, or change the split.")
    return split


def _at_random(table: pd.DataFrame, name: str, target: Target, rule: SplitRule) -> Split:
    # The strata are numbered as they would be without --positive, so that it moves no row.
    strata = (1 - table[name] if target.is_flipped else table[name]) if target.classes else False
    try:
        return Split.at_random(
            table, name, stratify=strata, test_size=rule.test_size or _USUAL_SHARE, seed=rule.seed or 0
        )
    except ValueError as error:
        raise InputError(f"The rows are too few to split ({error}). Supply more, or change the test size.") from None


def _with_values(reader: CellReader, column: str, values: list[str]) -> np.ndarray:
    parts = reader.values(column, "text", known=values)
    found = [known_categories(parts, [value]).notna().to_numpy() for value in values]
    for value, is_own in zip(values, found, strict=True):
        if not is_own.any():
            raise unknown(f"value of {column!r}:", value, parts.dropna().unique())
    return np.asarray(np.any(found, axis=0))


def _by_ties(ties: Ties, known: np.ndarray, rule: SplitRule, roles: Roles) -> np.ndarray:
    if (labelled := ties.take(known)).count < 2:
        raise InputError(
            f"{roles.group or roles.time!r} has one value, so it cannot split the rows. Name another column."
        )
    held = labelled.keys[labelled.hold_out(rule.test_size or _USUAL_SHARE, rule.seed or 0)[1]]
    return np.asarray(ties.keys >= held.min() if ties.is_time else np.isin(ties.keys, held))


def _latest(reader: CellReader, times: pd.Series, rule: SplitRule) -> np.ndarray:
    span = f"{times.name!r} runs from {in_words(times.min())} to {in_words(times.max())}"
    if rule.cutoff is not None:
        is_test = times >= _moment(rule.cutoff, times)
        if is_test.all() or not is_test.any():
            side = "training" if is_test.all() else "testing"
            raise InputError(f"The cut-off {rule.cutoff} leaves no row for {side}: {span}. Choose one between those.")
        return np.asarray(is_test)
    moments = [_moment(value, times) for value in rule.values]
    for value, moment in zip(rule.values, moments, strict=True):
        if not (times == moment).any():
            raise InputError(f"No row has the time {value}: {span}. Correct it, or give a cut-off.")
    if len(later := times[~times.isin(moments) & (times > min(moments))]):
        raise InputError(
            f"Row {later.index[0]} of {reader.sheet.path} would train the model, but at {in_words(later.iloc[0])} it "
            f"is later than a test row. Test on the latest values of {times.name!r}, or give a cut-off."
        )
    return np.asarray(times.isin(moments))


def _moment(text: str, times: pd.Series) -> Any:
    """As the column's values are. A date is written year first, whatever the file's habit."""
    try:
        if times.dtype.kind == "M":
            moment = pd.to_datetime(text, format="ISO8601", utc=True)
            return moment if times.dt.tz else moment.tz_localize(None)
        return float(text) if times.dtype.kind == "f" else text.strip()
    except ValueError:
        kind, example = ("date", "2024-01-25") if times.dtype.kind == "M" else ("number", f"{times.max():.10g}")
        raise InputError(
            f"{text!r} is no value for the time {times.name!r}, which holds {kind}s. Write a {kind} such as {example}."
        ) from None


def _check_groups(reader: CellReader, groups: pd.Series, known: np.ndarray, is_test: np.ndarray) -> None:
    if (count := groups[known & ~is_test].nunique()) <= N_FOLDS + 1:
        raise InputError(
            f"{groups.name!r} has {groups[known].nunique()} groups, which leaves {count} for training. The folds need "
            f"{N_FOLDS + 2}. Name a finer column, or supply more groups."
        )
    if len(both := groups[is_test & groups.isin(groups[~is_test])].unique()):
        reader.notes.append(
            f"{len(both):,} group(s) of {groups.name!r}, such as {listed(map(repr, both[:2]))}, have both training and "
            "test rows, as the split's column decides. The test scores may flatter the model."
        )
