"""Reading a file's cells as another library's model knows them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.auditing.importers.base import Reader
from mt_bench.auditing.importers.categories import typed_value
from mt_bench.auditing.importers.exact_cells import ExactCells
from mt_bench.auditing.importers.exported import BareExport
from mt_bench.errors import InputError
from mt_bench.models.predictor import Predictor
from mt_bench.schema.columns import category_key
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import known_categories, loosely
from mt_bench.tables.options import MISSING, ReadingOptions

_GAP_NAMES = ("", "nan", "None", "<NA>")  # what gaps become when a column is turned into text
_ROWS_TO_TELL = 200  # as a model may know a category only together with the values of other columns


def read_for_library(model: Reader, cells: CellReader, columns: dict[str, str]) -> pd.DataFrame:
    """The inputs of a model that we can see into. `columns` maps the model's names to the file's."""
    cells.notes += model.notes
    if isinstance(model, BareExport):
        return _read_for_bare_export(model, cells, columns)
    exact = ExactCells(cells)
    inputs = pd.DataFrame({name: _as_it_looks(cells, exact, name_in_file) for name, name_in_file in columns.items()})
    model.columns(inputs)  # refuses a wrong number of them
    model.learn_categories(inputs)
    categories = model.categories(inputs)
    for position, (name, name_in_file) in enumerate(columns.items()):
        if position in categories:
            is_spelled = any(isinstance(category, str) for category in categories[position])
            given = exact[name_in_file] if is_spelled else inputs[name]
            inputs[name] = _listed_categories(model, cells, given.rename(name_in_file), position, categories[position])
        elif position in model.text_inputs:
            inputs[name] = exact[name_in_file].map(_as_text, "ignore").fillna("").astype(object)
        elif inputs[name].dtype == object:
            inputs[name] = _numbers(cells, name_in_file)  # which names the cell that is none
    for position in model.text_inputs:
        _respell(model, inputs, position, cells.notes)
    return inputs


def read_for_any_model(predictor: Predictor, cells: CellReader, columns: dict[str, str]) -> pd.DataFrame:
    """The inputs of a model that we cannot see into, with text exactly as it is in the file."""
    exact = ExactCells(cells)
    inputs = {}
    for name, name_in_file in columns.items():
        is_text = name in predictor.text_inputs
        content = "text" if is_text else cells.content(name_in_file)
        flags = None if is_text else _flags(cells, name_in_file)
        if flags is not None:
            inputs[name] = flags
        elif content == "text":
            inputs[name] = _unlisted_text(cells, exact[name_in_file], name_in_file)
        else:
            inputs[name] = cells.values(name_in_file, content)
    return pd.DataFrame(inputs)


def _as_text(cell: Any) -> str:
    return cell if isinstance(cell, str) else category_key(cell)


def _is_usual_mark(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in MISSING


def _flags(cells: CellReader, name: str) -> pd.Series | None:
    """A column of True and False, as 1 and 0 if it has gaps. None for any other."""
    text, typed = cells.filled(name)
    is_boolean = typed.empty or pd.api.types.infer_dtype(typed) == "boolean"
    if (text.empty and typed.empty) or not is_boolean or not text.str.lower().isin(["true", "false"]).all():
        return None
    words = cells.values(name, "text")
    flags = words == "True"
    return flags.astype(float).where(words.notna()) if words.hasnans else flags


def _numbers(cells: CellReader, name: str) -> pd.Series:
    flags = _flags(cells, name)
    return cells.values(name, "number") if flags is None else flags


def _as_it_looks(cells: CellReader, exact: ExactCells, name: str) -> pd.Series:
    """As numbers or booleans where it can be, and else as it is written."""
    flags = _flags(cells, name)
    if flags is not None:
        return flags if cells.filled(name)[0].nunique() <= flags.nunique() else exact[name]  # True and TRUE may differ
    try:
        return cells.values(name, "number")
    except InputError:
        return exact[name]


def _listed_categories(
    model: Reader, cells: CellReader, given: pd.Series, position: int, known: Sequence[Any]
) -> pd.Categorical:
    if "" in known and cells.sheet.form != "Parquet" and given.hasnans:
        raise InputError(
            f"The model tells a gap in {given.name!r} from the empty category, which {cells.sheet.path} cannot. "
            "Give these rows as Parquet."
        )
    # A space after a separator is part of a cell only if the model knows it so.
    spellings = set(known)
    given = given.map(lambda cell: cell.lstrip(" ") if isinstance(cell, str) and cell not in spellings else cell)
    marks = [cell for cell in given.dropna().unique() if _is_usual_mark(cell) and cell not in known]
    given = given.mask(given.isin(marks))
    codes = model.codes(given, known)
    unseen = given[np.isnan(codes) & given.notna()]
    if len(unseen):
        cells.notes.append(_about_unseen(unseen, known))
    places = np.nan_to_num(codes, nan=-1).astype(int)
    return pd.Categorical.from_codes(places, list(known), ordered=model.is_ordered(position))


def _about_unseen(unseen: pd.Series, known: Sequence[Any]) -> str:
    """A note on categories that the model lacks. Its example is one that nearly matches, if there is any."""
    by_loose_key = {loosely(category_key(category)): category for category in known}
    distinct = unseen.unique().tolist()
    example = distinct[0]
    hint = ""
    for cell in distinct:
        nearest = by_loose_key.get(loosely(category_key(cell)))
        if nearest is not None:
            example = cell
            hint = f" It knows {nearest!r}, and compares text exactly."
            break
    return (
        f"{unseen.name!r} has categories that the model has not seen, such as {example!r}, in {len(unseen):,} "
        f"row(s). They count as missing.{hint}"
    )


def _respell(model: Reader, inputs: pd.DataFrame, position: int, notes: list[str]) -> None:
    """Give a gap, a boolean or a whole number the name by which the model knows it, such as 1 for TRUE."""
    name = inputs.columns[position]
    respelled = _known_alternatives(model, inputs, position, _equal_spellings, _ROWS_TO_TELL)
    inputs[name] = inputs[name].map(lambda cell: respelled.get(cell, cell)).astype(object)
    near = _known_alternatives(model, inputs, position, _near_spellings, 1)
    if near:
        cell = next(iter(near))
        notes.append(f"The model knows {near[cell]!r} in {name!r}, but not {cell!r}. It compares text exactly.")


def _known_alternatives(
    model: Reader, inputs: pd.DataFrame, position: int, alternatives: Callable[[str], list[str]], n_rows: int
) -> dict[str, str]:
    """For each text that the model does not know, the first of its `alternatives` that it does know.

    Each is tried in `n_rows` of the rows that have it. One that the column also holds is a category of its own.
    """
    name = inputs.columns[position]
    in_column = set(inputs[name])
    untried = {
        cell: [other for other in alternatives(cell) if other not in in_column] for cell in inputs[name].unique()
    }
    rows = inputs[inputs[name].map(untried).astype(bool)].groupby(name).head(n_rows)

    def known_in(rows: pd.DataFrame, spellings: pd.Series) -> set[str]:
        if rows.empty:
            return set()
        return set(rows[name][model.tells_apart(rows.assign(**{name: spellings}), position)])

    rows = rows[~rows[name].isin(known_in(rows, rows[name]))]
    respelled: dict[str, str] = {}
    while len(rows):
        tried = {cell: untried[cell].pop(0) for cell in rows[name].unique()}
        respelled |= {cell: tried[cell] for cell in sorted(known_in(rows, rows[name].map(tried)))}
        rows = rows[~rows[name].isin(respelled) & rows[name].map(untried).astype(bool)]
    return respelled


def _equal_spellings(cell: str) -> list[str]:
    """What the library would have made of the cell, had pandas read it as a gap, a boolean or a whole number."""
    if not cell.strip():
        return list(_GAP_NAMES)
    value = typed_value(cell)
    if isinstance(value, bool):
        return [str(int(value)), str(value)]  # CatBoost reads True as 1
    return [cell.lstrip(" ")] if isinstance(value, str) else [cell.lstrip(" "), category_key(value)]


def _near_spellings(cell: str) -> list[str]:
    bare = cell.strip()
    return [bare, bare.lower(), bare.upper(), bare.title()]


def _unlisted_text(cells: CellReader, exact: pd.Series, name: str) -> pd.Series:
    marks = cells.usual_marks(name)
    unsettled = marks[~marks.isin(cells.options.not_missing)]
    if len(unsettled) and cells.sheet.form != "Parquet":
        mark = unsettled.iloc[0]
        raise InputError(
            f"{mark!r} in the column {name!r} may be a gap or a category, and this model does not list its "
            f"categories. Give --missing {mark} or --not-missing {mark}."
        )
    text = exact.map(_as_text, "ignore").astype("str")
    padded = text[text.notna() & (text != text.str.strip())]
    if len(padded):
        cells.notes.append(f"{name!r} has cells such as {padded.iloc[0]!r}. The model gets them with their spaces.")
    return text


def _read_for_bare_export(model: BareExport, cells: CellReader, columns: dict[str, str]) -> pd.DataFrame:
    """As its model file reads them, or a refusal where that depends on how the training file was written."""
    other_habits = ReadingOptions(cells.sheet.separator, decimal=",", dates="year-first")
    other_way = CellReader(cells.sheet, cells.options, other_habits)
    cells.used = [
        name_in_file for position, name_in_file in enumerate(columns.values()) if position not in model.text_inputs
    ]
    other_way.used = cells.used
    inputs = {}
    for position, (name, name_in_file) in enumerate(columns.items()):
        if position in model.text_inputs:
            spellings = model.spellings(name)
            inputs[name] = known_categories(cells.values(name_in_file, "text", known=spellings), spellings)
            continue
        is_date = cells.content(name_in_file) == "date"
        if is_date:
            inputs[name] = cells.values(name_in_file, "date")
            read_otherwise = other_way.values(name_in_file, "date")
        else:
            inputs[name] = _numbers(cells, name_in_file)
            read_otherwise = _numbers(other_way, name_in_file)
        if not inputs[name].equals(read_otherwise):
            raise InputError(
                f"The column {name_in_file!r} can be read in two ways, and this export has not kept which its model "
                f"uses. Give {'--dates' if is_date else '--decimal'}, or export the model file again."
            )
    return pd.DataFrame(inputs)
