"""A whole fitted model as the text of a .sql file, and that query's answers in SQLite."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.file_kinds import QUERY_MARK
from mt_bench.auditing.importers.exported import feed_of
from mt_bench.errors import InputError
from mt_bench.exporting.columns import read_columns
from mt_bench.exporting.model import add_answers
from mt_bench.exporting.scores import export_scores
from mt_bench.exporting.sql.expressions import identifier
from mt_bench.exporting.sql.graph import SqlGraph
from mt_bench.exporting.sql.inputs import SOURCE
from mt_bench.exporting.sql.query import query
from mt_bench.exporting.sql.tables import table_scores
from mt_bench.models.additive import AdditiveTables
from mt_bench.models.answers import quantile_columns
from mt_bench.models.base import states_of
from mt_bench.models.fitted import FittedModel
from mt_bench.version import __version__

QUERY_FORMAT = 1


@dataclass(frozen=True)
class Query:
    """`outputs` has each output's expression, under its name."""

    fitted: FittedModel
    outputs: dict[str, Any]

    @classmethod
    def of(cls, fitted: FittedModel) -> "Query":
        _require_distinct([str(name) for name in fitted.schema.names], "Rename one, and fit again.")
        graph = SqlGraph(fitted.schema)
        columns = read_columns(graph, fitted, fills=not states_of(fitted.model_))
        model = fitted.at_mean_offset().model_
        if type(model) is AdditiveTables:
            scores = table_scores(graph, columns, model, fitted.offset)
        else:
            scores = export_scores(graph, columns, fitted.model_)
        add_answers(graph, scores, fitted)
        expressions = np.concatenate(list(graph.outputs.values()))
        return cls(fitted, dict(zip(_output_names(fitted), expressions, strict=True)))

    def text(self, table: str, kept: Sequence[str]) -> str:
        _require_distinct([*kept, *self.outputs], "Leave one out of --keep.")
        # No text of the user's goes into a comment, where a line break would end it.
        comments = [f"{QUERY_MARK} {QUERY_FORMAT}, by mt-bench {__version__}. It is for SQLite, DuckDB and PostgreSQL."]
        if self.fitted.has_log_link:
            comments.append("-- The prediction is a rate. Multiply it by any exposure.")
        if any(column.kind == "date" for column in self.fitted.schema.columns):
            comments.append("-- Dates are compared as days since 1970-01-01.")
        return "\n".join([*comments, query(self.outputs, table, kept)])

    def answers_in_sqlite(self, rows: Array) -> Array:
        """The numbers or probabilities for unfilled rows, with a column each."""
        schema = self.fitted.schema
        table = pd.DataFrame(feed_of(schema, rows))
        for position, column in enumerate(schema.columns):
            if column.kind == "date":
                table[str(column.name)] = column.to_values(rows[:, position]).strftime("%Y-%m-%d %H:%M:%S")
        cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"CREATE TABLE {SOURCE} ({', '.join(map(identifier, table.columns))})")
            database.executemany(f"INSERT INTO {SOURCE} VALUES ({', '.join('?' * table.shape[1])})", cells)
            answers = database.execute(self.text(SOURCE, kept=())).fetchall()
        first = 1 if self.fitted.classifies else 0  # the class follows from the probabilities
        return np.array([answer[first:] for answer in answers], float)


def _output_names(fitted: FittedModel) -> list[str]:
    """Those of the ONNX file. An output with several columns has the names that `predict` gives them."""
    if not fitted.classifies:
        return quantile_columns(fitted) or ["prediction"]
    if len(fitted.classes) == 2 and not fitted.objective.name:
        return ["prediction", "probability"]
    return ["prediction", *(f"probability_{label}" for label in fitted.classes)]


def _require_distinct(names: list[str], advice: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in seen:
            raise InputError(f"A database may not tell the columns {seen[name.lower()]!r} and {name!r} apart. {advice}")
        seen[name.lower()] = name
