"""Gathering what the report of a fit shows."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mt_bench.auditing.averaging import affordable_rows, distinct_rows
from mt_bench.auditing.drawn_falls import with_response_falls
from mt_bench.auditing.drift import stability
from mt_bench.auditing.fairness import fairness, favourable_of, favourable_position
from mt_bench.auditing.reasons import N_ORDERS, contributions, score_name
from mt_bench.auditing.responses import Response, responses
from mt_bench.auditing.target import AuditTarget
from mt_bench.auditing.thresholds import threshold_of
from mt_bench.auditing.verdicts import with_row_numbers
from mt_bench.bench.evaluation import FoldEvaluator, Part
from mt_bench.bench.judging import Judged
from mt_bench.constraints import DIDI
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.datasets.table_task import UserTable
from mt_bench.errors import UnsupportedError
from mt_bench.estimators.registry import suite
from mt_bench.reporting import fairness as fairness_report
from mt_bench.reporting.audit import MAX_PANELS, about_responses, response_charts
from mt_bench.reporting.validation import Evidence, Rival
from mt_bench.workflows.fit import rivals, summary

_TRAINING_ROWS = 20_000  # that are scored, and compared with the held-out ones
_EXPLAINED_CELLS = 2_000_000  # that the model is shown for the importances
_LEAST_EXPLAINED_ROWS = 20
_MOST_FEATURES_IN_ALL_ORDERS = 6  # above which the importances take one order of the features, and its reverse
_FREE_CURVES = 6
_MOST_CELLS_FOR_PLAIN_RIVALS = 5_000_000


@dataclass(frozen=True)
class Gatherer:
    """`model` answers in the user's classes, and the entrants of `field` in those of the split."""

    table: UserTable
    model: Any
    field: rivals.Field
    evaluator: FoldEvaluator
    seed: int
    is_told: bool  # of the constraints, as a baseline is not

    def evidence(self, notes: list[str], provenance: Mapping[str, str]) -> Evidence:
        table, own = self.table, self.field.own
        held = self.evaluator.scored("test", rivals.HELD_OUT)
        trained_on = self.evaluator.parts["train"].sample(_TRAINING_ROWS)
        training = Judged.of(own.judged.model, trained_on)
        importances, about_importances = self._importances(held)
        subject, drawn = self._responses(held, importances)
        lacks_favourable = bool(self._protected and table.target.classes) and favourable_of(self.model) is None
        return Evidence(
            title=f"{own.name} for {table.origin.target}: model report",
            about=summary.about(table),
            columns=summary.columns_table(table, self.model),
            notes=[*notes, *self._budget_warnings()],
            claims=summary.claims(table, own.name, self.model if self.is_told else None),
            members=summary.members_table(self.model),
            held_out=own.judged.estimates(),
            training=training.estimates(),
            scored=self._scored(held, training),
            tenths=own.judged.tenths(),
            compared=self._compared(),
            rivals=[
                Rival(each.name, each.figures, own.loss_over(each)) for each in (*self.field, *self._plain_rivals())
            ],
            about_accuracy=self._about_accuracy(),
            unbound=self.field.unbound.name if self.field.unbound else None,
            importances=importances,
            about_importances=about_importances,
            curves=response_charts(drawn, shape_constraints(self.evaluator.constraints), self._drawn_output(subject)),
            about_curves=self._about_curves(drawn),
            audit=self._audit(subject, drawn),
            bounds=self._bounds(),
            groups=self._groups(held) if self._protected and not lacks_favourable else None,
            why_no_groups=fairness_report.why_left_out(self.model) if lacks_favourable else "",
            drift=self._drift(trained_on, training, held),
            provenance=provenance,
        )

    def _row_numbers(self, part: Part) -> pd.Index:
        """The line of the file that holds each row. A split does not keep those, so a row is found by its cells.

        Of several lines with the same features, which the model cannot tell apart, it is the last.
        """
        features = self.table.features
        lines = pd.Series(features.index, pd.util.hash_pandas_object(features, index=False))
        lines = lines[~lines.index.duplicated(keep="last")]
        return pd.Index(lines.loc[pd.util.hash_pandas_object(part.table[features.columns], index=False)])

    def _audit(self, subject: AuditTarget, drawn: list[Response]) -> pd.DataFrame:
        audit = self.field.own.audit
        if audit.empty:
            return audit
        probed = self.evaluator.parts["test"].sample(rivals.HELD_OUT.probed)
        return with_response_falls(with_row_numbers(audit, self._row_numbers(probed)), subject, drawn)

    def _budget_warnings(self) -> list[str]:
        found = summary.budget_warnings(self.model, "the model")
        if self.field.unbound:
            found += summary.budget_warnings(self.field.unbound.judged.model, self.field.unbound.name)
        return found

    def _scored(self, held: Part, training: Judged) -> str:
        text = summary.what_is_scored(self.table, len(held.X), rivals.HELD_OUT.probed)
        if len(self.evaluator.parts["train"].X) > _TRAINING_ROWS:
            text += f" The training rows' scores are from a sample of {len(training.labels):,}."
        return text

    def _about_accuracy(self) -> str:
        threshold = threshold_of(self.model)
        if threshold is None:
            return ""
        return f" For accuracy, each predicts {self.table.target.classes[1]!r} from a probability of {threshold:g}."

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
                    model = rivals.trained(self.table, (), name, self.seed, self.evaluator)
                    found.append(rivals.Entrant.of(name, model, self.evaluator))
        return found

    def _importances(self, held: Part) -> tuple[pd.Series, str]:
        """And how they were found."""
        n_features = held.X.shape[1]
        takes_all_orders = n_features <= _MOST_FEATURES_IN_ALL_ORDERS
        predictions_a_row = 2**n_features if takes_all_orders else 2 * n_features
        chosen = affordable_rows(
            self.model, held.X, predictions_a_row, most_cells=_EXPLAINED_CELLS, least=_LEAST_EXPLAINED_ROWS
        )
        rows = held.X.iloc[chosen]
        firsts, kinds, _ = distinct_rows(rows)
        table, _ = contributions(self.model, rows.iloc[firsts], n_orders=N_ORDERS if takes_all_orders else 2)

        n_held = len(self.evaluator.parts["test"].X)
        which = f"all {n_held:,}" if len(rows) == n_held else f"a random {len(rows):,} of the {n_held:,}"
        text = (
            f"A feature's importance is the mean size of its contribution to the {score_name(self.model)}, against a "
            f"typical row, over {which} held-out rows."
        )
        if not takes_all_orders:
            text += " It is estimated from two orders of the features."
        return table.iloc[kinds].abs().mean().sort_values(ascending=False, kind="stable"), text

    def _responses(self, held: Part, importances: pd.Series) -> tuple[AuditTarget, list[Response]]:
        """Along the constrained features and the most important others. Several unordered classes get none."""
        shapes = shape_constraints(self.evaluator.constraints)
        constrained = {feature for shape in shapes for feature in shape.features}
        free = [name for name in importances.index[importances > 0] if name not in constrained]
        by_importance = sorted(shapes, key=lambda shape: -max(importances.get(name, 0) for name in shape.features))
        rows = held.X.set_axis(self._row_numbers(held))
        subject = AuditTarget(self.model, rows, by_importance[: MAX_PANELS - _FREE_CURVES])
        return subject, responses(subject, free[:_FREE_CURVES]) if self.model.objective_.n_outputs == 1 else []

    def _drawn_output(self, subject: AuditTarget) -> str:
        if subject.output_names:
            return subject.output_names[subject.output]
        classes = self.table.target.classes
        return f"probability of {classes[1]!r}" if classes else self._compared()

    def _about_curves(self, drawn: list[Response]) -> str:
        text = "The response along the constrained features, and along the most important others. "
        text += about_responses(drawn, len(self.evaluator.parts["test"].X), "held-out rows")
        n_features = self.table.features.shape[1]
        if len(drawn) < n_features:
            text += f" {len(drawn)} of the {n_features:,} features are drawn."
        return text

    def _bounds(self) -> pd.DataFrame:
        """Each population constraint's figure, with and without training for it."""
        populations, found = population_constraints(self.evaluator.constraints), []
        for entrant in filter(None, (self.field.own, self.field.unbound)) if populations else ():
            training, held_out = (
                self.evaluator.audited(entrant.judged.model, "train", None),
                entrant.audit.dropna(subset="measure"),
            )
            for constraint, first, later in zip(populations, training.itertuples(), held_out.itertuples(), strict=True):
                named = {"constraint": constraint.stated(), "model": entrant.name, "measure": first.measure}
                found.append(named | {"training rows": first.value, "held-out rows": later.value})
        return pd.DataFrame(found)

    @property
    def _protected(self) -> list[str]:
        bound = [feature for each in self.table.constraints if isinstance(each, DIDI) for feature in each.features]
        return list(dict.fromkeys([*self.table.roles.protected, *map(str, bound)]))

    def _groups(self, held: Part) -> tuple[pd.DataFrame, str]:
        classes = list(self.table.target.classes)
        is_numbered = len(classes) == 2 and not self.table.objective.objective
        labels = held.y.map(dict(enumerate(classes))) if is_numbered else held.y
        weighing: dict[str, Any] = held.weighing
        table = fairness(
            self.model,
            held.X,
            labels,
            protected=held.table[self._protected],
            groups=self.field.own.judged.groups,
            **weighing,
        )
        threshold = threshold_of(self.model)
        favourable = favourable_position(classes, favourable_of(self.model), threshold)
        return table, fairness_report.meaning(classes, favourable, threshold)

    def _drift(self, trained_on: Part, training: Judged, held: Part) -> pd.DataFrame:
        schema = self.model.schema_
        sizes = (_n_cases(trained_on), _n_cases(held))
        answers = zip(training.predicted_and_true, self.field.own.judged.predicted_and_true, strict=True)
        found = [
            (name, *stability(before, after, sizes))
            for name, (before, after) in zip(("(prediction)", "(target)"), answers, strict=True)
        ]
        earlier = schema.to_rows(trained_on.X).T
        later = schema.to_rows(held.X).T
        for column, before, after in zip(schema.columns, earlier, later, strict=True):
            figures = stability(before, after, sizes, is_category=column.kind == "category", special=column.special)
            found.append((str(column.name), *figures))
        return pd.DataFrame(found, columns=["column", "PSI", "by chance"])


def _n_cases(part: Part) -> float:
    """With groups it is Kish's effective count, for which a group's rows are taken to be all alike."""
    if not part.roles.group:
        return len(part.table)
    sizes = part.table[part.roles.group].value_counts()
    return float(sizes.sum() ** 2 / (sizes**2).sum())
