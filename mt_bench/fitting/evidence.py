"""Gathering what the report of a fit shows."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pandas as pd

from mt_bench.auditing.curves import response_curves
from mt_bench.auditing.drift import stability
from mt_bench.auditing.fairness import fairness, favourable_position
from mt_bench.auditing.reasons import contributions, score_name
from mt_bench.auditing.subject import output_names
from mt_bench.bench.evaluation import Examiner, Part
from mt_bench.bench.judging import Judged
from mt_bench.constraints import DIDI, Increasing, Ordered, ShapeConstraint
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.datasets.table_task import UserTable
from mt_bench.errors import UnsupportedError
from mt_bench.fitting import rivals, summary
from mt_bench.methods.common.registry import suite
from mt_bench.reporting import fairness as fairness_report
from mt_bench.reporting.audit import MAX_PANELS, response_charts
from mt_bench.reporting.charts import Chart
from mt_bench.reporting.validation import Evidence, Rival

_TRAINING_ROWS = 20_000  # that are scored, and compared with the held-out ones
_EXPLAINED_CELLS = 6000  # rows times features, for the importances
_FREE_CURVES, _MOST_CATEGORIES = 6, 12
_MOST_CELLS_FOR_PLAIN_RIVALS = 5_000_000


@dataclass(frozen=True)
class Gatherer:
    """`model` answers in the user's classes, and the entrants of `field` in those of the split."""

    table: UserTable
    model: Any
    field: rivals.Field
    examiner: Examiner
    seed: int
    is_told: bool  # of the constraints, as a baseline is not

    def evidence(self, notes: list[str], provenance: Mapping[str, str]) -> Evidence:
        table, own, held = self.table, self.field.own, self.examiner.scored("test", rivals.HELD_OUT)
        training = Judged.of(own.judged.model, trained_on := self.examiner.parts["train"].sample(_TRAINING_ROWS))
        importances = self._importances(held)
        return Evidence(
            title=f"{own.name} for {table.origin.target}: model report",
            about=summary.about(table),
            columns=summary.columns_table(table, self.model),
            notes=notes,
            claims=summary.claims(table, own.name, self.model if self.is_told else None),
            members=summary.members_table(self.model),
            held_out=own.judged.estimates(),
            training=training.estimates(),
            scored=summary.what_is_scored(table, len(held.X), rivals.HELD_OUT.probed),
            tenths=own.judged.tenths(),
            compared=self._compared(),
            rivals=[
                Rival(each.name, each.figures, own.loss_over(each)) for each in (*self.field, *self._plain_rivals())
            ],
            unbound=self.field.unbound.name if self.field.unbound else None,
            importances=importances,
            score_name=score_name(self.model),
            curves=self._curves(held, importances),
            audit=own.audit,
            bounds=self._bounds(),
            groups=self._groups(held),
            drift=self._drift(trained_on, training, held),
            provenance=provenance,
        )

    def _compared(self) -> str:
        classes, objective = self.table.target.classes, self.table.objective.objective
        if objective == "ordinal":
            return "class, counted from 0"
        if classes:
            return f"share of {classes[1]!r}" if len(classes) == 2 else "chance that the likeliest class is right"
        exposure = self.table.roles.exposure
        return self.table.origin.target + f" for one unit of {exposure}" * bool(exposure)

    def _plain_rivals(self) -> list[rivals.Entrant]:
        found = []
        for name in suite("plain") if self.table.features.size <= _MOST_CELLS_FOR_PLAIN_RIVALS else ():
            with suppress(UnsupportedError), warnings.catch_warnings(action="ignore"):  # a linear fit may not settle
                if name != self.field.own.name:
                    model = rivals.trained(self.table, (), name, self.seed, self.examiner)
                    found.append(rivals.Entrant.of(name, model, self.examiner))
        return found

    def _importances(self, held: Part) -> pd.Series:
        rows = held.sample(min(max(_EXPLAINED_CELLS // held.X.shape[1], 20), 500)).X
        return contributions(self.model, rows, n_orders=2)[0].abs().mean().sort_values(ascending=False, kind="stable")

    def _curves(self, held: Part, importances: pd.Series) -> list[Chart]:
        """Along the constrained features and the most important others, for which a constraint only sets the grid."""
        shapes, schema = shape_constraints(self.examiner.constraints), self.model.schema_
        named, grids = {feature for shape in shapes for feature in shape.features}, list[ShapeConstraint]()
        for column in (schema[name] for name in importances.index[importances > 0] if name not in named):
            if column.kind != "category":
                grids += [Increasing(column.name)] * (column.high > column.low)
            elif len(column.categories) > 1:
                grids.append(Ordered(column.name, list(pairwise(column.categories[:_MOST_CATEGORIES]))))
        by_importance = sorted(shapes, key=lambda shape: -max(importances.get(name, 0) for name in shape.features))
        drawn = [*by_importance[: MAX_PANELS - _FREE_CURVES], *grids[:_FREE_CURVES]]
        if not drawn or self.model.objective_.n_outputs > 1:
            return []
        rows, outputs, classes = held.sample(2000).X, output_names(self.model), self.table.target.classes
        output = f"probability of {classes[1]!r}" if classes else self._compared()
        curves = response_curves(self.model, rows, drawn, n_rows=10, zoom=True)
        return response_charts(
            curves, shapes, outputs[len(outputs) // 2] if outputs else output, range(1, len(rows) + 1)
        )

    def _bounds(self) -> pd.DataFrame:
        """Each population constraint's figure, with and without training for it."""
        populations, found = population_constraints(self.examiner.constraints), []
        for entrant in filter(None, (self.field.own, self.field.unbound)) if populations else ():
            training, held_out = (
                self.examiner.audited(entrant.judged.model, "train", None),
                entrant.audit.dropna(subset="measure"),
            )
            for constraint, first, later in zip(populations, training.itertuples(), held_out.itertuples(), strict=True):
                named = {"constraint": constraint.stated(), "model": entrant.name, "measure": first.measure}
                found.append(named | {"training rows": first.value, "held-out rows": later.value})
        return pd.DataFrame(found)

    def _groups(self, held: Part) -> tuple[pd.DataFrame, str] | None:
        table, origin, classes = self.table, self.table.origin, list(self.table.target.classes)
        bound = [feature for each in table.constraints if isinstance(each, DIDI) for feature in each.features]
        if not (names := list(dict.fromkeys([*table.roles.protected, *bound]))):
            return None
        is_numbered = len(classes) == 2 and not table.objective.objective
        labels = held.y.map(dict(enumerate(classes))) if is_numbered else held.y
        options: dict[str, Any] = {"favourable": origin.favourable, "threshold": origin.threshold}
        beside: dict[str, Any] = {
            "protected": held.table[names],
            "groups": self.field.own.judged.groups,
            **held.weighing,
        }
        meaning = fairness_report.meaning(classes, favourable_position(classes, **options), origin.threshold)
        return fairness(self.model, held.X, labels, **options, **beside), meaning

    def _drift(self, trained_on: Part, training: Judged, held: Part) -> pd.DataFrame:
        schema, sizes = self.model.schema_, (_n_cases(trained_on), _n_cases(held))
        pairs = zip(training.expected_and_actual, self.field.own.judged.expected_and_actual, strict=True)
        found = [
            (name, *stability(*pair, sizes)) for name, pair in zip(("(prediction)", "(target)"), pairs, strict=True)
        ]
        earlier, later = schema.to_rows(trained_on.X).T, schema.to_rows(held.X).T
        for column, before, after in zip(schema.columns, earlier, later, strict=True):
            found.append((str(column.name), *stability(before, after, sizes, is_category=column.kind == "category")))
        return pd.DataFrame(found, columns=["column", "PSI", "by chance"])


def _n_cases(part: Part) -> float:
    """With groups it is Kish's effective count, for which a group's rows are taken to be all alike."""
    if not part.roles.group:
        return len(part.table)
    sizes = part.table[part.roles.group].value_counts()
    return float(sizes.sum() ** 2 / (sizes**2).sum())
