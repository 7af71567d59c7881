"""A card as a workbook, with one sheet for the table and one that says how to use it."""

from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side

from mt_bench._utils.file_kinds import CARD_SHEETS
from mt_bench.models.card import Card
from mt_bench.tables.writing import workbook_text
from mt_bench.version import __version__

CARD_FORMAT = 1
# The cells hold every digit, and show these.
_NUMBER_FORMATS = {
    "points": "0.0",
    "relativity": "0.000",
    "rows": "#,##0",
    "weight": "#,##0.0",
    "exposure": "#,##0.0",
    "actual over expected": "0.00",
}
_WIDEST_TEXT = 44  # characters, from which a cell wraps
_WIDTH_OF_NUMBERS = 12


def write_card(card: Card, path: Path) -> None:
    book = Workbook()
    book.remove(book.worksheets[0])
    table_sheet, about_sheet = map(book.create_sheet, CARD_SHEETS)
    _fill_table(table_sheet, card.lines())
    _fill_about(about_sheet, card)
    for sheet in book:
        sheet.page_setup.paperSize = sheet.PAPERSIZE_A4
        sheet.page_setup.fitToHeight = 0  # one page wide, and as many long as it takes
        sheet.sheet_properties.pageSetUpPr.fitToPage = True
        sheet.oddFooter.center.text = "Page &P of &N"
    book.save(path)


def _fill_table(sheet: Any, lines: pd.DataFrame) -> None:
    starts_a_table = lines["feature"] != lines["feature"].shift()
    for place, (name, values) in enumerate(lines.items(), 1):
        is_text = name in ("feature", "bin")
        heading = _write(sheet, 1, place, name)
        heading.font = Font(bold=True)
        heading.fill = PatternFill("solid", fgColor="E8ECF1")
        heading.alignment = Alignment(horizontal="left" if is_text else "right", wrap_text=True)
        width = min(values.str.len().max() + 2, _WIDEST_TEXT) if is_text else _WIDTH_OF_NUMBERS
        sheet.column_dimensions[heading.column_letter].width = max(width, _WIDTH_OF_NUMBERS)
        number_format = "General" if is_text else _NUMBER_FORMATS.get(str(name)) or _format_for(values)
        for row, (value, is_first) in enumerate(zip(values, starts_a_table, strict=True), 2):
            cell = _write(sheet, row, place, value)
            cell.number_format = number_format
            cell.alignment = Alignment(vertical="top", wrap_text=is_text)
            if is_first:
                cell.border = Border(top=Side("thin", color="8A94A0"))
    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"


def _format_for(values: pd.Series) -> str:
    return "#,##0" if values.abs().max() >= 1000 else "0.0000"


def _fill_about(sheet: Any, card: Card) -> None:
    lines: list[tuple[str, Any]] = []
    if card.fitted.origin:
        lines.append(("target", card.fitted.origin.target))
    lines.append((card.base_name, card.base))
    if card.scale:
        lines.append(("base score", card.scale.base_score))
        lines.append(("base odds", card.scale.base_odds))
        lines.append(("points to double the odds", card.scale.points_to_double))
    lines += [("how to use it", sentence) for sentence in card.explanation()]
    lines += [("constraint", constraint.stated()) for constraint in card.fitted.constraints]
    lines += [("written by", f"mt-bench {__version__}"), ("format", CARD_FORMAT)]
    for row, (name, value) in enumerate(lines, 1):
        _write(sheet, row, 1, name).font = Font(bold=True)
        _write(sheet, row, 2, value)
        for cell in sheet[row]:
            cell.alignment = Alignment(horizontal="left", vertical="top", wrap_text=True)
    sheet.column_dimensions["A"].width = 26
    sheet.column_dimensions["B"].width = 90


def _write(sheet: Any, row: int, column: int, value: Any) -> Any:
    if not isinstance(value, str):
        return sheet.cell(row, column, None if pd.isna(value) else value)
    cell = sheet.cell(row, column, workbook_text(value))
    cell.data_type = "s"  # never a formula
    return cell
