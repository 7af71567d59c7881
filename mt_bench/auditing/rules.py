"""Measuring a rule on the rows of an audit."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing import verdicts
from mt_bench.auditing.populations import Population
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Rule
from mt_bench.constraints.rule import RULE_TOLERANCE
from mt_bench.constraints.rules.compiled import Miss, compile_rule
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.fit_metadata import FitMetadata, checked_weights
from mt_bench.models.fitted import checked_exposure


def rule_figures(target: AuditTarget, rule: Rule, outputs: Array, population: Population) -> dict[str, Any]:
    """The rule's line in an audit. One that has no code gets no figures."""
    if rule.function is None:
        why = (
            "a model file holds a rule's name but not its code. "
            f"To measure it, give `audit` the Rule({rule.name!r}, function) in Python"
        )
        return {"n_checks": 0, "measure": rule.measure_name, **verdicts.unmeasured(why)}
    miss = _measure(target, rule, outputs, population)
    n_checks = len(miss.violations)
    return {
        "avg_violation": float(miss.violations.sum()) / max(n_checks, 1),
        "pct_violation": miss.n_failed / max(n_checks, 1),
        "max_violation": miss.largest,
        "n_checks": n_checks,
        "tolerance": RULE_TOLERANCE * float(miss.scales[miss.worst]) if n_checks else 0.0,
        "measure": rule.measure_name,
        "value": miss.relative,
        **verdicts.on_rule(miss),
    }


def _measure(target: AuditTarget, rule: Rule, outputs: Array, population: Population) -> Miss:
    if target.is_classifier and outputs.shape[1] > 2:
        raise UnsupportedError(f"{rule} binds one prediction for each row, but this model has more than two classes.")
    predictions = outputs[:, -1] if target.is_classifier else target.narrowed(outputs)[:, 0]
    n_rows = len(predictions)
    exposure = None
    if population.exposure is not None:
        exposure = checked_exposure(population.exposure, not target.is_classifier, n_rows)

    has_protected = population.protected is not None and 0 not in np.shape(population.protected)
    metadata = FitMetadata(exposure=exposure, protected=population.protected if has_protected else None)
    rows = metadata.rule_rows(target.X, target.declared, n_rows)
    assert rows is not None  # the rule is among the declared constraints

    labels = _labels(target, population.y, n_rows) / rows.exposures
    typical = predictions if np.isnan(labels).all() else labels
    counts = checked_weights(population.sample_weight, n_rows) > 0  # as in training
    return compile_rule(rule, rows.take(counts), typical[counts]).measure(predictions[counts])


def _labels(target: AuditTarget, y: Any, n_rows: int) -> Array:
    """On the scale of the predictions, and NaN where a row has none. Their spread is the scale of a bound of 0."""
    labels = np.full(n_rows, np.nan)
    if y is None:
        return labels
    values = np.asarray(y)
    if values.ndim == 2:
        values = values[:, target.output if values.shape[1] > 1 else 0]
    if values.shape != (n_rows,):
        raise InputError(f"y has shape {np.shape(y)}, but there are {n_rows} rows. Give one label for each.")
    is_known = ~pd.isna(values)
    known = values[is_known]
    labels[is_known] = known == target.predictor.classes[-1] if target.is_classifier else known
    return labels
