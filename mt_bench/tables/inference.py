"""Deciding what a sheet's columns are: the target and its problem, the features, and what to leave out."""

import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import pandas as pd

from mt_bench._utils.words import listed
from mt_bench.errors import InputError, unknown
from mt_bench.schema.columns import category_key
from mt_bench.schema.encoding import MAX_ONE_HOT
from mt_bench.tables.amounts import look_like_amounts, unit_names
from mt_bench.tables.cells import CellReader, Content
from mt_bench.tables.conforming import known_categories, loosely
from mt_bench.tables.header import fold

Supervised = Literal["regression", "classification"]

MIN_LABELLED = 10
MAX_CLASSES = 100
_MIN_ROWS_FOR_IDS = 10
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
_SERIAL_NAME = re.compile(r"(?i)(^|[\W_])(no|nr|number|key|code)\.?$")
_GAPS_TO_PANDAS = ["None", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
_NO_AND_YES = [  # folded; a column must keep to one line
    ({"no", "n", "false", "0"}, {"yes", "y", "true", "1"}),
    ({"f"}, {"t"}),
    ({"nein"}, {"ja"}),
    ({"non"}, {"oui"}),
    ({"nee"}, {"ja"}),
]
_MOST_SPELLINGS = 20  # of yes and no in one column


@dataclass(frozen=True)
class Target:
    """With two classes, `labels` holds 0 and 1, and `classes` says what they stand for."""

    labels: pd.Series
    problem: Supervised
    classes: tuple[Any, ...] = ()
    is_flipped: bool = False  # whether the positive class is the one that would have come first


def read_target(reader: CellReader, name: str, problem: Supervised | None, positive: str | None) -> Target:
    """Text, codes such as 01, or two distinct whole numbers, is classification, unless `problem` says otherwise."""
    labels, content = _read_labels(reader, name, problem)
    if content == "text":
        _account_for_marks(reader, labels)
    counts = labels.value_counts()
    if len(counts) == 1:
        only = f"{counts.index[0]:g}" if content == "number" else counts.index[0]
        raise InputError(f"The target {name!r} has only one class or value, {only!r}. Supply rows with another.")
    if counts.sum() < MIN_LABELLED:
        raise InputError(f"Only {counts.sum()} rows have a value for {name!r}. Supply at least {MIN_LABELLED}.")

    looks_like_classes = content == "text" or (len(counts) == 2 and (counts.index % 1 == 0).all())
    if problem == "classification" or (problem is None and looks_like_classes):
        target = _classes(labels, counts, positive)
        if labels.dtype == "str":
            reader.notes += _about_spellings(labels, "classes")
        if labels.dtype == "str" and problem is None:
            reader.notes += _about_amounts(labels, "classes")
    else:
        target = Target(labels, "regression")
    if positive is not None and len(target.classes) != 2:
        raise InputError(f"--positive needs a target with two classes, which {name!r} is not. Leave it out.")
    return target


def _read_labels(reader: CellReader, name: str, problem: Supervised | None) -> tuple[pd.Series, Content]:
    """The target's column, and whether it was read as numbers or as text."""
    if problem == "regression":
        return reader.values(name, "number"), "number"
    text = reader.values(name, "text")
    answers = _as_no_yes(text)
    if answers is not None:
        if set(answers.dropna()) <= {"0", "1"}:
            return answers.astype(float), "number"
        return answers, "text"
    content = reader.content(name)
    if content == "date":
        raise InputError(f"The target {name!r} holds dates. Predict a number, such as a count of days.")
    if content == "text" or _holds_codes(reader, name):
        return text, "text"
    if problem == "classification" and not text.dropna().str.fullmatch(r"-?\d+").all():
        return text, "text"
    return reader.values(name, "number"), "number"


def read_ordered_target(reader: CellReader, name: str, order: Sequence[str]) -> Target:
    """Classes from the lowest: as in `order`, as a typed column has them, or by their numbers."""
    cells = reader.sheet.cells[name]
    text = reader.values(name, "text", known=order)
    if not order and isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
        order = list(map(category_key, cells.cat.categories))
    classes: list[Any]
    if order:
        classes = list(order)
        labels = _labels_in_order(reader, text, order)
    elif reader.content(name) == "number":
        numbers = reader.values(name, "number")
        classes = [int(number) if number % 1 == 0 else number for number in sorted(numbers.dropna().unique().tolist())]
        labels = numbers.map(dict(zip(classes, classes, strict=True)))
    else:
        example = shlex.quote(",".join(sorted(text.dropna().unique())[:12]))
        raise InputError(f"The classes of {name!r} have no order. Give it, lowest first, as in --order {example}.")
    if labels.count() < MIN_LABELLED or not 1 < labels.nunique() <= MAX_CLASSES:
        raise InputError(
            f"{name!r} has {labels.nunique():,} class(es) in {labels.count():,} rows. Ordered classes need 2 to "
            f"{MAX_CLASSES}, in at least {MIN_LABELLED} rows."
        )
    labels = labels.astype(pd.CategoricalDtype(classes, ordered=True)).cat.remove_unused_categories()
    absent = [label for label in classes if label not in labels.cat.categories]
    if absent:
        reader.notes.append(f"No row has the class {', '.join(map(repr, absent))}, so the model leaves it out.")
    _require_two_of_each(labels, labels.value_counts())
    return Target(labels, "classification", tuple(labels.cat.categories.tolist()))


def _labels_in_order(reader: CellReader, text: pd.Series, order: Sequence[str]) -> pd.Series:
    """Each cell as the class of `order` that it spells. Any other class is refused."""
    if len(set(order)) < len(order):
        raise InputError(f"--order names a class twice: {', '.join(order)}. Name each once.")
    labels = known_categories(text, order)
    unlisted = text[labels.isna() & text.notna()]
    if len(unlisted):
        raise InputError(
            f"Row {unlisted.index[0]} of {reader.sheet.path} has the class {unlisted.iloc[0]!r}, which --order "
            "lacks. Add it there, or correct the row."
        )
    return labels


def _account_for_marks(reader: CellReader, labels: pd.Series) -> None:
    """Refuse or mention the labels that were read as missing, so that no class is dropped silently."""
    doubtful = _doubtful_marks(reader, labels)
    if len(doubtful):
        word = doubtful.iloc[0]
        raise InputError(
            f"Row {doubtful.index[0]} of {reader.sheet.path}, column {labels.name!r}: {word!r} could be a class or a "
            f"missing value. Give --not-missing {word} to keep it as a class, or --missing {word}."
        )
    for word, count in _marks_taken(reader, labels).value_counts().items():
        reader.notes.append(
            f"{labels.name!r} is {word!r} in {count:,} row(s), which count as unlabelled. "
            f"If that is a class, give --not-missing {shlex.quote(word)}."
        )


def _marks_taken(reader: CellReader, values: pd.Series) -> pd.Series:
    usual = reader.usual_marks(str(values.name))
    return usual[values[usual.index].isna()]


def _doubtful_marks(reader: CellReader, values: pd.Series) -> pd.Series:
    """The cells that were taken for gaps but look like their neighbours: NA among EU and APAC, Nan among names."""
    taken = _marks_taken(reader, values)
    if taken.empty or values.dtype != "str" or _as_no_yes(values) is not None:
        return taken.iloc[:0]
    others = pd.Series(values.dropna().unique())
    doubtful = ["Na", "Nan", "Nat", "Null"]
    for word, code in (("NA", "[A-Z][A-Z0-9]{0,4}"), ("na", "[a-z]{2}")):
        if others.str.fullmatch(code).sum() >= max(len(others) / 3, 1):
            doubtful.append(word)
    return taken[taken.isin(doubtful)]


def _require_two_of_each(labels: pd.Series, counts: pd.Series) -> None:
    if counts.min() < 2:
        raise InputError(
            f"The class {counts.idxmin()!r} of {labels.name!r} occurs only in row "
            f"{(labels == counts.idxmin()).idxmax()}. Correct that row, or supply more of the class."
        )


def _classes(labels: pd.Series, counts: pd.Series, positive: str | None) -> Target:
    if len(counts) > MAX_CLASSES:
        raise InputError(
            f"The target {labels.name!r} has {len(counts):,} classes, over the limit of {MAX_CLASSES}. "
            "Merge example, check that it is the right column or, if it holds amounts, give --problem regression."
        )
    _require_two_of_each(labels, counts)
    if isinstance(labels.dtype, pd.CategoricalDtype):
        classes = list(labels.cat.categories)
    else:
        classes = sorted(int(label) if isinstance(label, float) else label for label in counts.index)
    if len(classes) > 2:
        return Target(labels, "classification", tuple(classes))
    first = classes[0]
    if positive is not None:
        if loosely(positive) not in (loosely(str(label)) for label in classes):
            raise unknown("class", positive, classes)
        classes.sort(key=lambda label: (str(label) == positive, loosely(str(label)) == loosely(positive)))
    numbers = (labels == classes[1]).astype(float).where(labels.notna())
    return Target(numbers, "classification", tuple(classes), classes[0] != first)


def _as_no_yes(text: pd.Series) -> pd.Series | None:
    """A column of yes and no, however spelled, as two ordered categories under their commonest spellings."""
    spellings = text.value_counts().index
    if not 0 < len(spellings) <= _MOST_SPELLINGS:
        return None
    for no_words, yes_words in _NO_AND_YES:
        noes = [word for word in spellings if fold(word) in no_words]
        yeses = [word for word in spellings if fold(word) in yes_words]
        if len(noes) + len(yeses) == len(spellings):
            sides = [side for side in (noes, yeses) if side]
            merged = text.map({word: side[0] for side in sides for word in side})
            return merged.astype(pd.CategoricalDtype([side[0] for side in sides], ordered=True))
    return None


def read_features(
    reader: CellReader,
    names: Iterable[str],
    *,
    required: Collection[str] = (),
    categorical: Collection[str] = (),
    numeric: Collection[str] = (),
) -> pd.DataFrame:
    """Read each column as its own kind. Constant and id-like ones are left out unless `required`.

    Codes such as 01234 are categories unless the column is in `numeric`.
    """
    features = {}
    for name in names:
        as_text = name in categorical or (name not in numeric and is_code(reader, name))
        values = _read_feature(reader, name, as_text=as_text)
        for word, count in _doubtful_marks(reader, values).value_counts().items():
            reader.notes.append(
                f"{name!r} is {word!r} in {count:,} row(s), which could be a category or a missing value. It was read "
                f"as missing. Give --not-missing {word} to keep it, or --missing {word} to confirm."
            )
        if values.dtype == "str" and not as_text:
            reader.notes += _about_amounts(values, "categories")
        flaw = _flaw(values)
        if flaw:
            if name not in required:
                reader.notes.append(f"Left out {name!r}: it {flaw}.")
                continue
            if values.isna().all():
                raise InputError(f"The column {name!r} of {reader.sheet.path} is empty. Fill it, or do not name it.")
            reader.notes.append(f"{name!r} {flaw}, so the model can learn little from it.")
        if values.dtype == "str":
            reader.notes += _about_categories(values)
        features[name] = values
    if not features:
        raise InputError(
            f"{reader.sheet.path} has no usable feature beside the target. {' '.join(reader.notes)} "
            "Add a column, or name those to use with --features."
        )
    return pd.DataFrame(features)


def is_code(reader: CellReader, name: str) -> bool:
    """Whether a column's name or its cells show that its digits are no quantity."""
    return bool(_ID_NAME.search(name) or _holds_codes(reader, name))


def _holds_codes(reader: CellReader, name: str) -> bool:
    """Whether reading the column as numbers would lose leading zeros, or the last digits of long ids."""
    text, typed = reader.filled(name)
    if not text.str.removeprefix("-").str.isalnum().all():  # a 64-bit hash may have a sign
        return False
    whole = [int(cell) for cell in text[text.str.fullmatch("-?[0-9]{16,300}")]]
    if typed.dtype == object:
        whole += [int(cell) for cell in typed if _is_whole(cell)]
    elif typed.dtype.kind in "iu" and len(typed):
        whole += [int(typed.min()), int(typed.max())]
    return bool(text.str.fullmatch(r"0\d+").any()) or any(abs(number) > 2**53 for number in whole)


def _is_whole(cell: object) -> bool:
    return isinstance(cell, int) or (isinstance(cell, Decimal) and cell.as_tuple().exponent == 0)


def _read_feature(reader: CellReader, name: str, *, as_text: bool) -> pd.Series:
    if as_text:
        return reader.values(name, "text")
    cells = reader.sheet.cells[name]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        text = reader.values(name, "text")
        if not cells.cat.ordered:
            return text
        missing_marks = cells[text.isna()].dropna().unique()
        return cells.cat.remove_categories(missing_marks)
    content = reader.content(name)
    values = reader.values(name, content)
    answers = _as_no_yes(values) if content == "text" else None
    if answers is not None and answers.nunique() == 2:
        return answers
    return values


def _flaw(values: pd.Series) -> str:
    """Why a model can learn little from the column, or "" if there is no such reason."""
    seen = values.dropna()
    distinct = seen.nunique()
    is_text = values.dtype == "str"
    if seen.empty:
        return "is empty"
    if distinct == 1 and not (is_text and values.hasnans):  # a mark or a blank is a flag, not a constant
        return "is constant"
    if len(seen) >= _MIN_ROWS_FOR_IDS:
        if is_text and distinct > 0.9 * len(seen):
            return "looks like an id or free text, with another value in almost every row"
        if values.dtype == float and distinct == len(seen) and (seen % 1 == 0).all():
            # A short unbroken run that starts elsewhere is more likely to be years or ages.
            counts_rows = seen.max() - seen.min() == distinct - 1 and (seen.min() in (0, 1) or distinct > 150)
            if counts_rows or _SERIAL_NAME.search(str(values.name)):
                return "looks like an id, with another whole number in every row"
    return ""


def _about_categories(values: pd.Series) -> list[str]:
    categories = pd.Series(values.dropna().unique())
    notes = []
    if len(categories) > MAX_ONE_HOT:
        notes.append(f"{values.name!r} has {len(categories):,} categories. The commonest {MAX_ONE_HOT} are told apart.")
    lost = categories[categories.isin(_GAPS_TO_PANDAS)]
    if len(lost):
        notes.append(
            f"{values.name!r} has the category {lost.iloc[0]!r}. In Python, keep it with "
            "pandas.read_csv(..., keep_default_na=False)."
        )
    return notes + _about_spellings(values, "categories")


def _about_amounts(values: pd.Series, what: str) -> list[str]:
    """Say why a column that looks like amounts was not read as numbers."""
    distinct = pd.Series(values.dropna().unique(), dtype="str")
    if not look_like_amounts(distinct):
        return []
    names = sorted(unit_names(distinct).unique())
    cause = f"it mixes {listed(names, 5)}" if len(names) > 1 else "its cells are not all numbers in one known unit"
    return [
        f"{values.name!r} looks like amounts, such as {distinct.iloc[0]!r}, but {cause}. It was read as {what}. "
        "To use it as a quantity, write it as plain numbers in one unit."
    ]


def _about_spellings(values: pd.Series, what: str) -> list[str]:
    distinct = pd.Series(values.dropna().unique())
    keys = distinct.map(loosely)
    alike = distinct[keys[keys.duplicated(keep=False)].sort_values(kind="stable").index]
    if alike.empty:
        return []
    return [f"{values.name!r} has both {alike.iloc[0]!r} and {alike.iloc[1]!r}. They count as two {what}."]
