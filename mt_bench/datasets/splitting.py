"""Dividing a user's table into training and test rows, as a `SplitRule` says."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import in_words, listed
from mt_bench.datasets.roles import Roles
from mt_bench.datasets.split_rule import SplitRule
from mt_bench.datasets.task import N_FOLDS, random_train_test
from mt_bench.errors import InputError, unknown
from mt_bench.schema.splitting import Ties
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import known_categories
from mt_bench.tables.header import require_column
from mt_bench.tables.inference import Target

_DEFAULT_TEST_SIZE = 0.2


def split_table(
    reader: CellReader, table: pd.DataFrame, target_name: str, target: Target, rule: SplitRule, roles: Roles
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows and the test rows, each under its index in `table`.

    `table` has the features, the columns of `roles`, and the labels under `target_name`.
    """
    ties = roles.ties(table)
    if rule.column is None and ties is None:
        train, test = _split_at_random(table, target_name, target, rule)
    else:
        is_labelled = table[target_name].notna().to_numpy()
        is_held_out = _held_out_rows(reader, table, is_labelled, ties, rule, roles)
        if roles.group:
            _check_groups(reader, table[roles.group], is_labelled, is_held_out)
        is_test = is_held_out & is_labelled
        # An unlabelled row of a held-out group, or of the future, is not for training either.
        train = table[~is_held_out] if ties else table[~is_test]
        test = table[is_test]
    _require_usable(train[train[target_name].notna()], test, target_name, target, roles)
    return train, test


def _split_at_random(
    table: pd.DataFrame, target_name: str, target: Target, rule: SplitRule
) -> tuple[pd.DataFrame, pd.DataFrame]:
    strata = None
    if target.classes:
        # They are numbered as they would be without --positive, so that it moves no row.
        strata = 1 - table[target_name] if target.is_flipped else table[target_name]
    try:
        return random_train_test(table, target_name, strata, rule.test_size or _DEFAULT_TEST_SIZE, rule.seed or 0)
    except ValueError as error:
        raise InputError(f"The rows are too few to split ({error}). Supply more, or change the test size.") from None


def _held_out_rows(
    reader: CellReader, table: pd.DataFrame, is_labelled: Array, ties: Ties | None, rule: SplitRule, roles: Roles
) -> Array:
    """A mask, for a split that follows a marking column, time or groups."""
    if rule.column is not None:
        return _rows_with_values(reader, require_column(rule.column, reader.sheet.names), rule.test_values)
    if rule.cutoff is not None:
        return _rows_from_cutoff(table[roles.time], rule.cutoff)
    if rule.test:
        return _rows_at_times(reader, table[roles.time], rule.test_values)
    assert ties is not None
    return _share_of_groups_or_times(ties, is_labelled, rule, roles)


def _rows_with_values(reader: CellReader, column: str, values: list[str]) -> Array:
    cells = reader.values(column, "text", known=values)
    has_any_value = np.zeros(len(cells), dtype=bool)
    for value in values:
        has_value = known_categories(cells, [value]).notna().to_numpy()
        if not has_value.any():
            raise unknown(f"value of {column!r}:", value, cells.dropna().unique())
        has_any_value |= has_value
    return has_any_value


def _share_of_groups_or_times(ties: Ties, is_labelled: Array, rule: SplitRule, roles: Roles) -> Array:
    labelled = ties.take(is_labelled)
    if labelled.count < 2:
        raise InputError(
            f"{roles.group or roles.time!r} has one value, so it cannot split the rows. Name another column."
        )
    _, held_out = labelled.hold_out(rule.test_size or _DEFAULT_TEST_SIZE, rule.seed or 0)
    held_out_keys = labelled.keys[held_out]
    if ties.is_time:
        return np.asarray(ties.keys >= held_out_keys.min())
    return np.isin(ties.keys, held_out_keys)


def _rows_from_cutoff(times: pd.Series, cutoff: str) -> Array:
    is_test = times >= _parse_time(cutoff, times)
    if is_test.all() or not is_test.any():
        side = "training" if is_test.all() else "testing"
        raise InputError(f"The cut-off {cutoff} leaves no row for {side}: {_span(times)}. Choose one between those.")
    return np.asarray(is_test)


def _rows_at_times(reader: CellReader, times: pd.Series, values: list[str]) -> Array:
    test_times = [_parse_time(value, times) for value in values]
    for value, time in zip(values, test_times, strict=True):
        if not (times == time).any():
            raise InputError(f"No row has the time {value}: {_span(times)}. Correct it, or give a cut-off.")
    is_test = times.isin(test_times)
    later = times[~is_test & (times > min(test_times))]
    if len(later):
        raise InputError(
            f"Row {later.index[0]} of {reader.sheet.path} would train the model, but at {in_words(later.iloc[0])} it "
            f"is later than a test row. Test on the latest values of {times.name!r}, or give a cut-off."
        )
    return np.asarray(is_test)


def _span(times: pd.Series) -> str:
    return f"{times.name!r} runs from {in_words(times.min())} to {in_words(times.max())}"


def _parse_time(text: str, times: pd.Series) -> Any:
    """A value of the same type as `times`. A date is written year first, whatever the file's habit."""
    holds_dates = times.dtype.kind == "M"
    try:
        if holds_dates:
            date = pd.to_datetime(text, format="ISO8601", utc=True)
            return date if times.dt.tz else date.tz_localize(None)
        return float(text) if times.dtype.kind == "f" else text.strip()
    except ValueError:
        kind = "date" if holds_dates else "number"
        example = "2024-01-25" if holds_dates else f"{times.max():.10g}"
        raise InputError(
            f"{text!r} is no value for the time {times.name!r}, which holds {kind}s. Write a {kind} such as {example}."
        ) from None


def _check_groups(reader: CellReader, groups: pd.Series, is_labelled: Array, is_held_out: Array) -> None:
    n_training_groups = groups[is_labelled & ~is_held_out].nunique()
    if n_training_groups < N_FOLDS + 2:
        raise InputError(
            f"{groups.name!r} has {groups[is_labelled].nunique()} groups, which leaves {n_training_groups} for "
            f"training. The folds need {N_FOLDS + 2}. Name a finer column, or supply more groups."
        )
    on_both_sides = groups[is_held_out & groups.isin(groups[~is_held_out])].unique()
    if len(on_both_sides):
        reader.notes.append(
            f"{len(on_both_sides):,} group(s) of {groups.name!r}, such as {listed(map(repr, on_both_sides[:2]))}, have "
            "both training and test rows, as the split's column decides. The test scores may flatter the model."
        )


def _require_usable(train: pd.DataFrame, test: pd.DataFrame, target_name: str, target: Target, roles: Roles) -> None:
    """`train` has only the labelled training rows."""
    if len(test) < 2 or len(train) < 5:
        raise InputError(
            f"The split leaves {len(train)} labelled rows for training and {len(test)} for testing. "
            "It needs at least 5 and 2: supply more rows, or change the split."
        )
    if train[target_name].nunique() < len(target.classes):
        raise InputError(
            f"A class of {target_name!r} occurs only in the test rows. Supply more of it, or change the split."
        )
    for side, rows in (("training", train), ("test", test)):
        if roles.weight and not rows[roles.weight].any():
            raise InputError(f"Every {side} row has 0 in {roles.weight!r}. Correct the weights, or change the split.")
