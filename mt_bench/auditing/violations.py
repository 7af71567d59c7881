"""Predictor + constraints -> violation table."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mt_bench import listener
from mt_bench.arrays import Array
from mt_bench.auditing import verdicts
from mt_bench.auditing.bounds import audit_bounds
from mt_bench.auditing.coverage import plan_sweeps
from mt_bench.auditing.populations import Population, measure_population
from mt_bench.auditing.probing import TOLERANCE, Checks, probe, tolerance_for
from mt_bench.auditing.proofs import Prover
from mt_bench.auditing.subject import Subject
from mt_bench.auditing.witness import Witness, larger
from mt_bench.constraints import Bounded, PopulationConstraint, ShapeConstraint
from mt_bench.constraints.checks import shape_constraints
from mt_bench.errors import require_number

__all__ = ["TOLERANCE", "VIOLATION_COLUMNS", "audit", "summarise", "worst_violations"]

VIOLATION_COLUMNS = ["avg_violation", "pct_violation", "max_violation"]


def audit(
    model: Any,
    X: Any,
    constraints: Any = None,
    *,
    y: Any = None,
    n_copies: int = 10,
    reference: Any = None,
    random_state: int = 0,
    special: Any = None,
    protected: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    decide: bool = True,
    time_limit: float = 60.0,
    verbose: bool = False,
) -> pd.DataFrame:
    """Measure how far `model` breaks each constraint around the rows of X. One row is returned for each.

    `model` is anything with `predict_proba` or `predict`, or a function. The default constraints are those that
    it declares. Each row gets `n_copies` fresh probes per constraint, and all are compared with each other.
    `avg_violation` is the mean of max(0, violation) in label units, and `pct_violation` the share, from 0 to 1,
    above `tolerance`. Where the data do not fill a range evenly, more sweeps of probes follow them, and each figure
    is the worst sweep's. A population constraint is one check, with its figure in `measure` and `value`;
    DIDI needs the labels `y`, follows `sample_weight` and `exposure`, and may name a column of `protected`, which the
    model is not shown. Of several quantiles or ordered classes, the worst counts.

    `reference` is a table to take ranges and categories from. Codes are never probed: those of an mt-bench model, and
    those in `special`, which is as for `fit`.

    The `verdict` is "proved", from the model's own trees or weights; "refuted", by the `rows` and `predictions` beside
    it; or "not refuted". `evidence` says how, or how hard we looked. A proof may take `time_limit` seconds for each
    constraint. `decide=False` only samples, and `verbose` shows the progress.

    >>> from mt_bench.constraints import Increasing
    >>> table = pd.DataFrame({"x": [0.0, 0.5, 1.0]})
    >>> float(audit(lambda rows: -rows["x"], table, [Increasing("x")]).pct_violation[0])
    1.0
    """
    require_number("n_copies", n_copies, 1, 1000, whole=True)
    require_number("time_limit", time_limit, 0, above=True)
    subject = Subject(model, X, constraints, reference, special)
    outputs = subject.outputs(subject.table)
    found, notes, population = [], [], Population(y, protected, sample_weight, exposure)
    prover = Prover(subject, time_limit)
    with listener.current(verbose=verbose).progress("Auditing", len(subject.declared)) as advance:
        for declared, constraint in zip(subject.declared, subject.constraints, strict=True):
            if isinstance(constraint, PopulationConstraint):
                measure, value, excess, n_strays = measure_population(subject, constraint, outputs, population)
                figures = _population_figures(measure, value, excess)
                figures |= verdicts.on_population(measure, value, is_broken=figures["pct_violation"] > 0)
                if n_strays:
                    notes.append(f"{constraint} is measured without {n_strays:,} row(s) whose extreme values lower it.")
            else:
                sample: Any = audit_bounds if isinstance(declared, Bounded) else _audit_shape
                figures, worst = sample(subject, declared, outputs, n_copies, random_state)
                if decide:
                    figures |= verdicts.on_probes(
                        subject, prover, constraint, outputs, worst, figures["n_checks"], random_state
                    )
            found.append({"constraint": str(constraint), **figures})
            advance(f"{constraint}: {figures.get('verdict', 'measured')}")
    columns = ["constraint", *VIOLATION_COLUMNS, "n_checks", "tolerance", "measure", "value"]
    table = pd.DataFrame(found, columns=columns + verdicts.VERDICT_COLUMNS * decide)
    table.attrs["notes"] = notes
    return table


def summarise(table: pd.DataFrame) -> dict[str, float]:
    """An audit as flat metrics: the shape constraints pooled over all their checks, and the population measures."""
    is_shape = table["measure"].isna()
    summary = {str(name): float(value) for name, value in table[~is_shape].groupby("measure")["value"].max().items()}
    if (shapes := table[is_shape]).shape[0]:
        share = shapes["n_checks"] / max(shapes["n_checks"].sum(), 1)
        summary |= {name: float(shapes[name] @ share) for name in ("avg_violation", "pct_violation")}
        summary["max_violation"] = float(shapes["max_violation"].max())
        for verdict in (verdicts.PROVED, verdicts.REFUTED) if "verdict" in table else ():
            summary[f"share_{verdict}"] = float((shapes["verdict"] == verdict).mean())
    return summary


def worst_violations(
    model: Any,
    X: Any,
    constraints: Any = None,
    *,
    top: int = 5,
    n_copies: int = 10,
    reference: Any = None,
    random_state: int = 0,
    special: Any = None,
) -> pd.DataFrame:
    """The `top` largest violations that `audit` finds for each shape constraint, at most one for each row.

    `row` is a position in X, `points` lists the variants of that row that were compared, as {feature: value}
    in the user's units, and `predictions` lists the model's outputs there. A model with several outputs also gets the
    column `output`, which names the one with the largest violation.
    """
    subject = Subject(model, X, constraints, reference, special)
    outputs = subject.outputs(subject.table)
    found = []
    for constraint in shape_constraints(subject.declared):
        worst: dict[int, tuple[Any, ...]] = {}
        for view, sweep in product(subject.each_output(), plan_sweeps(subject, constraint)):
            for checks in probe(view, sweep, view.single(outputs, logit=constraint.on_logit), n_copies, random_state):
                _keep_worst(worst, view, checks, top)
        ranked = sorted(worst.items(), key=lambda item: -item[1][0])[:top]
        found += [(str(constraint.resolve(subject.schema)), row, *details) for row, details in ranked]
    columns = ["constraint", "row", "violation", "points", "predictions", *["output"] * bool(subject.output_names)]
    return pd.DataFrame(found, columns=columns)


def _keep_worst(worst: dict[int, tuple[Any, ...]], subject: Subject, checks: Checks, top: int) -> None:
    """Enter the largest of `checks` in `worst`, which maps a row to its (violation, points, predictions)."""
    excess, stencil = np.where(checks.counted, checks.excess, 0.0), checks.stencil
    for at in np.argsort(-excess.max(axis=1))[:top]:
        row, slots, size = int(checks.anchors[at]), stencil.terms[excess[at].argmax()], float(excess[at].max())
        if size > worst.get(row, (0.0,))[0]:
            columns = {subject.schema.columns[position]: v[at, slots] for position, v in stencil.values.items()}
            points = pd.DataFrame({column.name: column.to_values(v) for column, v in columns.items()})
            worst[row] = (
                size,
                points.to_dict("records"),
                checks.responses[at, slots].tolist(),
                *subject.output_names[subject.output :][:1],
            )


def _audit_shape(
    subject: Subject, constraint: ShapeConstraint, outputs: Array, n_copies: int, seed: int
) -> tuple[dict[str, Any], Witness | None]:
    figures, counts, tolerances, witness = [], [], [], None
    for view, sweep in product(subject.each_output(), plan_sweeps(subject, constraint)):
        predictions, total, above, largest, count = view.single(outputs, logit=constraint.on_logit), 0.0, 0, 0.0, 0
        for checks in probe(view, sweep, predictions, n_copies, seed):
            with np.errstate(over="ignore"):
                total, largest = total + float(checks.excess.sum()), max(largest, float(checks.excess.max()))
            above, count = above + int(checks.counted.sum()), count + int(checks.stencil.active.sum())
            witness = larger(witness, Witness.worst_of(view, checks))
        figures.append((total / max(count, 1), above / max(count, 1), largest))
        counts.append(count)
        tolerances.append(tolerance_for(predictions))
    # The worst sweep counts, as a mean over all of them would let one that finds nothing dilute the others.
    worst = dict(zip(VIOLATION_COLUMNS, np.max(figures, axis=0).tolist(), strict=True))
    return {**worst, "n_checks": counts[0] or max(counts), "tolerance": max(tolerances)}, witness


def _population_figures(measure: str, value: float, excess: float) -> dict[str, Any]:
    excess = excess if excess > 1e-9 else 0.0
    figures = dict(zip(VIOLATION_COLUMNS, (excess, float(excess > 0), excess), strict=True))
    return {**figures, "n_checks": 1, "tolerance": 1e-9, "measure": measure, "value": value}
