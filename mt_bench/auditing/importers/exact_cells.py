"""A file's cells exactly as they are written, for models that compare text exactly."""

import csv
import io
from functools import cached_property

import pandas as pd

from mt_bench.tables.cells import CellReader
from mt_bench.tables.formats import decode
from mt_bench.tables.packing import unpacked


class ExactCells:
    """`exact[name]` is a column in which only an empty cell, or one that --missing names, is a gap."""

    def __init__(self, cells: CellReader) -> None:
        self._cells = cells
        self._sheet = cells.sheet

    def __getitem__(self, name: str) -> pd.Series:
        column = self._with_leading_spaces(name)
        text, typed = self._cells.filled(name)
        is_kept = column.index.isin([*text.index, *typed.index, *self._cells.usual_marks(name).index])
        is_kept |= column.map(lambda cell: isinstance(cell, str) and cell.isspace()).to_numpy(bool)
        if self._sheet.form == "Parquet":  # which has real nulls
            is_kept |= column.isin([""]).to_numpy()
        return column.where(is_kept)

    def _with_leading_spaces(self, name: str) -> pd.Series:
        """A sheet drops the spaces after a separator. pandas keeps them, so a model's categories may have them."""
        column = self._sheet.cells[name].astype(object)
        # The sheet may have left out empty columns before this one.
        for _, written in self._padded_rows.iloc[:, self._sheet.names.index(name) :].items():
            if (written.astype("str").str.lstrip(" ") == column[written.index]).all():
                column[written.index] = written
                break
        return column

    @cached_property
    def _padded_rows(self) -> pd.DataFrame:
        """The rows of a text file in which a cell starts with a space, by their lines."""
        form = self._sheet.text_form
        if form is None or form.separator == " " or not self._sheet.path.is_file():
            return pd.DataFrame()
        text, _ = decode(unpacked(self._sheet.path), self._sheet.path, self._cells.options.encoding)
        if f"{form.separator} " not in text and "\n " not in text:
            return pd.DataFrame()
        records = csv.reader(io.StringIO(text, newline=""), delimiter=form.separator)
        rows = {}
        line = 1
        for record in records:
            if line in self._sheet.cells.index and any(cell.startswith(" ") for cell in record):
                rows[line] = record
            line = records.line_num + 1
        return pd.DataFrame.from_dict(rows, orient="index", dtype=object)
