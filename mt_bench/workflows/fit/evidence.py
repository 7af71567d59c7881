"""Gathering what the report of a fit shows."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from mt_bench.auditing import drift
from mt_bench.auditing.averaging import affordable_rows, distinct_rows
from mt_bench.auditing.drawn_falls import with_response_falls
from mt_bench.auditing.fairness import fairness, favourable_of, favourable_position
from mt_bench.auditing.reasons import N_ORDERS, contributions, score_name
from mt_bench.auditing.responses import Response, responses
from mt_bench.auditing.target import AuditTarget
from mt_bench.auditing.thresholds import threshold_of
from mt_bench.auditing.verdicts import with_row_numbers
from mt_bench.bench.evaluation import FoldEvaluator, Part
from mt_bench.bench.judging import Judged
from mt_bench.constraints.checks import measured_constraints, shape_constraints
from mt_bench.constraints.curvature import Curved
from mt_bench.datasets.table_task import UserTable
from mt_bench.errors import UnsupportedError
from mt_bench.estimators.registry import suite
from mt_bench.models.adapters import as_predictor
from mt_bench.models.additive import AdditiveTables
from mt_bench.models.card import Card
from mt_bench.reporting import fairness as fairness_report
from mt_bench.reporting.audit import MAX_PANELS, about_responses, response_charts
from mt_bench.reporting.concerns import Findings, Rival
from mt_bench.reporting.validation import Evidence
from mt_bench.workflows.fit import summary
from mt_bench.workflows.fit.choosing import ChosenMethod
from mt_bench.workflows.fit.decisions import cut_off_table, factor_table
from mt_bench.workflows.fit.fairness_notes import bound_columns, calibration_lines
from mt_bench.workflows.fit.final_model import Models, refit_audit
from mt_bench.workflows.fit.held_out import HELD_OUT, HeldOutResult
from mt_bench.workflows.fit.rivals import Comparison, train_rival
from mt_bench.workflows.fit.shape_notes import cost_lines

_TRAINING_ROWS = 20_000  # that are scored, and compared with the held-out ones
_EXPLAINED_CELLS = 2_000_000  # that the model is shown for the importances
_FEWEST_EXPLAINED_ROWS = 20
_MOST_FEATURES_IN_ALL_ORDERS = 6  # above which the importances take one order of the features, and its reverse
_FREE_CURVES = 6  # response curves along features that have no constraint
_MOST_CELLS_FOR_PLAIN_RIVALS = 5_000_000


@dataclass(frozen=True)
class EvidenceGatherer:
    """`models` answer in the user's classes, and those of `comparison` in the classes of the split."""

    table: UserTable
    chosen: ChosenMethod
    models: Models
    comparison: Comparison
    evaluator: FoldEvaluator

    @property
    def model(self) -> Any:
        """The one that the figures are about."""
        return self.models.scored

    def findings(self, notes: list[str], *, with_plain_rivals: bool) -> Findings:
        """What is cheap enough to check without a report."""
        result = self.comparison.chosen
        held_out = self.evaluator.rows_to_score("test", HELD_OUT)
        unshaped = self.comparison.unshaped
        rivals = [*self.comparison, *(self._plain_rivals() if with_plain_rivals else ())]
        lacks_favourable = bool(self._protected and self.table.target.classes) and favourable_of(self.model) is None
        return Findings(
            notes=[*notes, *self._budget_warnings()],
            claims=summary.claims(self.table, self.chosen),
            held_out=result.judged.estimates(),
            rivals=[Rival(rival.name, rival.figures, result.loss_over(rival)) for rival in rivals],
            unshaped=unshaped.name if unshaped else None,
            audit=result.audit,
            refit_audit=refit_audit(self.table, self.models.final) if self.models.is_refit else None,
            groups=self._fairness(held_out) if self._protected and not lacks_favourable else None,
            why_no_groups=fairness_report.why_left_out(self.model) if lacks_favourable else "",
            drift=self._drift(held_out),
        )

    def evidence(self, findings: Findings, provenance: Mapping[str, str]) -> Evidence:
        result = self.comparison.chosen
        unbound = self.comparison.unbound
        held_out = self.evaluator.rows_to_score("test", HELD_OUT)
        training = self.evaluator.parts["train"].sample(_TRAINING_ROWS)
        on_training = Judged.of(result.model, training)
        importances, about_importances = self._importances(held_out)
        audit_target, curves = self._responses(held_out, importances)
        # Only the model's own constraints have the turning points that it learnt.
        shapes = shape_constraints(
            self.model.constraints_ if self.chosen.takes_constraints else self.evaluator.constraints
        )
        incumbent = self.comparison.incumbent
        return Evidence(
            findings=replace(findings, audit=self._audit(audit_target, curves)),
            title=f"{result.name} for {self.table.origin.target}: model report",
            about=summary.about(self.table),
            columns=summary.columns_table(self.table, self.model),
            members=summary.members_table(self.model),
            training=on_training.estimates(),
            scored=self._about_scores(held_out, on_training),
            tenths=result.judged.tenths(),
            compared=self._calibrated_quantity(),
            about_rivals=self._about_accuracy() + (f" {incumbent.explanation}" if incumbent else ""),
            cut_offs=cut_off_table(self.table, result.judged, held_out, self._protected),
            factors=factor_table(self.model, result.judged, held_out, list(importances.index)),
            card=self._card(),
            unbound=unbound.name if unbound else None,
            shape_cost=cost_lines(self.comparison.shape_cost),
            importances=importances,
            about_importances=about_importances,
            curves=response_charts(curves, shapes, self._drawn_output(audit_target)),
            about_curves=self._about_curves(curves),
            bounds=self._population_figures(),
            fair_calibration=calibration_lines(self.table, result.judged, self.evaluator),
            provenance=provenance,
        )

    def _line_numbers(self, held_out: Part) -> pd.Index:
        """The line of the file that holds each of these rows. Their index is their position among the test rows."""
        return self.table.test_lines[held_out.table.index]

    def _audit(self, audit_target: AuditTarget, curves: list[Response]) -> pd.DataFrame:
        audit = self.comparison.chosen.audit
        if audit.empty:
            return audit
        probed = self.evaluator.parts["test"].sample(HELD_OUT.probed)
        audit = with_row_numbers(audit, self._line_numbers(probed))
        return with_response_falls(audit, audit_target, curves)

    def _budget_warnings(self) -> list[str]:
        lines = summary.budget_warnings(self.model, "the model")
        for refit in filter(None, (self.comparison.unshaped, self.comparison.unbound)):
            lines += summary.budget_warnings(refit.model, refit.name)
        return lines

    def _about_scores(self, held_out: Part, on_training: Judged) -> str:
        text = summary.what_is_scored(self.table, len(held_out.X))
        if len(self.evaluator.parts["train"].X) > _TRAINING_ROWS:
            text += f" The training rows' scores are from a sample of {len(on_training.labels):,}."
        return text

    def _about_accuracy(self) -> str:
        threshold = threshold_of(self.model)
        if threshold is None:
            return ""
        return f" For accuracy, each predicts {self.table.target.classes[1]!r} from a probability of {threshold:g}."

    def _calibrated_quantity(self) -> str:
        """What `Judged.expected_and_actual` measures for this table."""
        classes = self.table.target.classes
        if self.table.objective.objective == "ordinal":
            return "class, counted from 0"
        if len(classes) == 2:
            return f"share of {classes[1]!r}"
        if classes:
            return "chance that the likeliest class is right"
        if self.table.roles.exposure:
            return f"{self.table.origin.target} for one unit of {self.table.roles.exposure}"
        return self.table.origin.target

    def _card(self) -> Card | None:
        fitted = as_predictor(self.models.final).provable
        is_table = fitted is not None and type(fitted.at_mean_offset().model_) is AdditiveTables
        return Card.of(fitted) if is_table else None

    def _plain_rivals(self) -> list[HeldOutResult]:
        """The simplest methods, which only the report shows."""
        if self.table.features.size > _MOST_CELLS_FOR_PLAIN_RIVALS:
            return []
        results = []
        for method in suite("plain"):
            if method == self.comparison.chosen.name:
                continue
            with suppress(UnsupportedError), warnings.catch_warnings(action="ignore"):  # a linear fit may not converge
                model = train_rival(self.table, (), method, self.chosen.request.seed, self.evaluator)
                results.append(HeldOutResult.of(method, model, self.evaluator))
        return results

    def _importances(self, held_out: Part) -> tuple[pd.Series, str]:
        """Each feature's importance, from the highest, and a sentence on how they were found."""
        n_features = held_out.X.shape[1]
        takes_all_orders = n_features <= _MOST_FEATURES_IN_ALL_ORDERS
        predictions_a_row = 2**n_features if takes_all_orders else 2 * n_features
        positions = affordable_rows(
            self.model, held_out.X, predictions_a_row, most_cells=_EXPLAINED_CELLS, least=_FEWEST_EXPLAINED_ROWS
        )
        rows = held_out.X.iloc[positions]
        distinct, inverse, _ = distinct_rows(rows)
        shares, _ = contributions(self.model, rows.iloc[distinct], n_orders=N_ORDERS if takes_all_orders else 2)
        importances = shares.iloc[inverse].abs().mean()

        n_held_out = len(self.table.split.X_test)
        which = f"all {n_held_out:,}" if len(rows) == n_held_out else f"a random {len(rows):,} of the {n_held_out:,}"
        text = (
            f"A feature's importance is the mean size of its contribution to the {score_name(self.model)}, against a "
            f"typical row, over {which} held-out rows."
        )
        if not takes_all_orders:
            text += " It is estimated from two orders of the features."
        return importances.sort_values(ascending=False, kind="stable"), text

    def _responses(self, held_out: Part, importances: pd.Series) -> tuple[AuditTarget, list[Response]]:
        """Along the constrained features and the most important others. Several unordered classes get none."""
        shapes = [shape for shape in shape_constraints(self.evaluator.constraints) if shape.shaped_features]
        by_importance = sorted(shapes, key=lambda shape: -max(importances.get(name, 0) for name in shape.features))
        rows = held_out.X.set_axis(self._line_numbers(held_out))
        audit_target = AuditTarget(self.model, rows, by_importance[: MAX_PANELS - _FREE_CURVES])
        if self.model.objective_.n_outputs != 1:
            return audit_target, []
        constrained = {feature for shape in shapes for feature in shape.features}
        free = [name for name in importances.index[importances > 0] if name not in constrained]
        return audit_target, responses(audit_target, free[:_FREE_CURVES])

    def _drawn_output(self, audit_target: AuditTarget) -> str:
        if audit_target.output_names:
            return audit_target.output_names[audit_target.output]
        classes = self.table.target.classes
        return f"probability of {classes[1]!r}" if classes else self._calibrated_quantity()

    def _about_curves(self, curves: list[Response]) -> str:
        text = "The response along the constrained features, and along the most important others. "
        text += about_responses(curves, len(self.table.split.X_test), "held-out rows")
        if any(isinstance(shape, Curved) and (shape.on_logit or shape.on_log) for shape in self.table.constraints):
            text += " The curves are of the prediction, so a curvature on the logit or log scale need not show in them."
        n_features = self.table.features.shape[1]
        if len(curves) < n_features:
            text += f" {len(curves)} of the {n_features:,} features are drawn."
        return text

    def _population_figures(self) -> pd.DataFrame:
        """Each population constraint's figure, with and without training for it."""
        constraints = measured_constraints(self.evaluator.constraints)
        if not constraints:
            return pd.DataFrame()
        lines = []
        for result in filter(None, (self.comparison.chosen, self.comparison.unbound)):
            training_audit = self.evaluator.audit(result.model, "train", None).itertuples()
            held_out_audit = result.audit.dropna(subset="measure").itertuples()
            for constraint, training, held_out in zip(constraints, training_audit, held_out_audit, strict=True):
                line = {
                    "constraint": constraint.stated(),
                    "model": result.name,
                    "measure": training.measure,
                    "training rows": training.value,
                    "held-out rows": held_out.value,
                }
                lines.append(line)
        return pd.DataFrame(lines)

    @property
    def _protected(self) -> list[str]:
        """The columns by whose groups fairness is measured: the hidden ones, and the features that a bound names."""
        return list(dict.fromkeys([*self.table.roles.protected, *bound_columns(self.table)]))

    def _fairness(self, held_out: Part) -> tuple[pd.DataFrame, str]:
        """The table of the protected groups, and what its figures mean."""
        classes = list(self.table.target.classes)
        table = fairness(
            self.model,
            held_out.X,
            self.table.in_users_classes(held_out.y),
            protected=held_out.table[self._protected],
            groups=self.comparison.chosen.judged.groups,
            **held_out.weighing,
        )
        threshold = threshold_of(self.model)
        favourable = favourable_position(classes, favourable_of(self.model), threshold)
        return table, fairness_report.meaning(classes, favourable, threshold)

    def _drift(self, held_out: Part) -> pd.DataFrame:
        """How far the predictions, the labels and each feature moved from the training rows to the held-out ones."""
        names = ["column", "PSI", "by chance"]
        if self.table.is_split_at_random:  # then only chance could move them
            return pd.DataFrame(columns=names)
        training = self.evaluator.parts["train"].sample(_TRAINING_ROWS)
        judged = self.comparison.chosen.judged
        before = Judged.of(judged.model, training).predicted_and_true
        are_classes = judged.has_unordered_classes
        histograms = [
            drift.histogram_of_numbers(name, values, are_classes=are_classes)
            for name, values in zip(("(prediction)", "(target)"), before, strict=True)
        ]
        schema = self.model.schema_
        histograms += map(drift.histogram, schema.columns, schema.to_rows(training.X).T)
        after = [*judged.predicted_and_true, *schema.to_rows(held_out.X).T]
        sizes = (training.n_cases, held_out.n_cases)
        lines = [
            (str(earlier.column.name), *drift.stability(earlier, values, sizes))
            for earlier, values in zip(histograms, after, strict=True)
        ]
        return pd.DataFrame(lines, columns=names)
