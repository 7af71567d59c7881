"""What `fit` says about a fairness bound: the rows that it leaves out, and what it did to the calibration."""

import numpy as np

from mt_bench._utils.resampling import Estimate
from mt_bench.auditing.fairness import calibration_by_group
from mt_bench.bench.evaluation import FoldEvaluator
from mt_bench.bench.judging import Judged
from mt_bench.constraints import FairnessConstraint
from mt_bench.constraints.checks import infer_schema
from mt_bench.datasets.table_task import UserTable
from mt_bench.schema.columns import Schema
from mt_bench.workflows.fit.held_out import HELD_OUT

_MOST_GROUPS_NAMED = 8
_MOST_CLASSES_NAMED = 3


def _bounds(table: UserTable) -> list[FairnessConstraint]:
    return [constraint for constraint in table.constraints if isinstance(constraint, FairnessConstraint)]


def bound_columns(table: UserTable) -> list[str]:
    """The columns that a fairness constraint names."""
    return list(dict.fromkeys(str(name) for bound in _bounds(table) for name in bound.features))


def left_out_notes(table: UserTable) -> list[str]:
    """The training rows that a bound does not count."""
    if not _bounds(table):
        return []
    training = table.split.X_train
    inputs = infer_schema(table.roles.features(training), table.constraints, table.special)
    schema = inputs.beside(Schema.infer(training[list(table.roles.protected)]))
    rows = schema.to_rows(training)
    y = table.split.y_train
    classes = range(2) if table.has_numbered_classes else table.target.classes
    labels = np.column_stack([y == label for label in classes] or [y]).astype(float)
    return [remark for bound in _bounds(table) for remark in bound.remarks(rows, schema, labels)]


def calibration_lines(table: UserTable, judged: Judged, evaluator: FoldEvaluator) -> list[str]:
    """For a classifier under a fairness bound, actual over expected on the held-out rows: overall, and by group.

    Of more than two classes, those that are furthest off get a line.
    """
    names = table.target.classes
    if not names or not _bounds(table):
        return []
    held_out = evaluator.rows_to_score("test", HELD_OUT)
    protected = held_out.table.loc[held_out.y.notna().to_numpy(), bound_columns(table)].reset_index(drop=True)
    classes = judged.model.classes_.tolist()
    one_bin = np.zeros(len(protected), np.int64)
    lines = []
    for position in [1] if len(classes) == 2 else range(len(classes)):
        evidence = (judged.labels == classes[position], judged.predictions[:, position], judged.weights)
        (overall,) = judged.resampled.actual_over_expected_in_bins(*evidence, one_bin)
        by_group = calibration_by_group(*evidence, judged.resampled, protected)
        name = names[position] if table.has_numbered_classes else classes[position]
        lines.append((_distance(overall), _in_words(name, overall, by_group)))
    lines.sort(reverse=True)
    return [line for _, line in lines[:_MOST_CLASSES_NAMED]]


def _distance(ratio: Estimate) -> float:
    return float(np.nan_to_num(abs(ratio.value - 1)))


def _in_words(name: object, overall: Estimate, by_group: dict[str, Estimate]) -> str:
    furthest = sorted(by_group, key=lambda group: -_distance(by_group[group]))[:_MOST_GROUPS_NAMED]
    groups = [f"{ratio.shown('.2f')} for {group}" for group, ratio in by_group.items() if group in furthest]
    which = "By group" if len(groups) == len(by_group) else f"In the {len(groups)} groups that are furthest off"
    verdict = ""
    if overall.low > 1 or overall.high < 1:
        verdict = f", so its probabilities are clearly too {'low' if overall.low > 1 else 'high'}"
    return (
        f"Calibration: on the held-out rows, actual over expected for the class {name!r} is {overall.shown('.2f')}"
        f"{verdict}. {which}, it is {'; '.join(groups)}."
    )
