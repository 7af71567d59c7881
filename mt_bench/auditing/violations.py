"""Predictor + constraints -> violation table."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils import listener
from mt_bench._utils.arrays import Array
from mt_bench.auditing import verdicts
from mt_bench.auditing.bounds import audit_bounds
from mt_bench.auditing.coverage import plan_sweeps
from mt_bench.auditing.populations import Population, measure_population
from mt_bench.auditing.probing import TOLERANCE, Checks, probe, tolerance_for
from mt_bench.auditing.proofs.prover import Prover
from mt_bench.auditing.target import AuditTarget
from mt_bench.auditing.witness import Witness, larger
from mt_bench.constraints import Bounded, PopulationConstraint, ShapeConstraint
from mt_bench.constraints.checks import shape_constraints
from mt_bench.errors import require_number
from mt_bench.objectives.decision import check_threshold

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
    threshold: float | None = None,
    decide: bool = True,
    time_limit: float = 60.0,
    verbose: bool = False,
) -> pd.DataFrame:
    """Measure how far `model` breaks each constraint around the rows of X. One row is returned for each.

    `model` is anything with `predict_proba` or `predict`, or a function. The default constraints are those that
    it declares. Each row gets `n_copies` fresh probes per constraint, and all are compared with each other.
    `avg_violation` is the mean of max(0, violation) in label units, and `pct_violation` the share, from 0 to 1,
    above `tolerance`. Where the data do not fill a range evenly, more sweeps of probes follow them, and each figure
    is the worst sweep's. `max_violation` is the largest that the probes, the search or a proof met.

    A population constraint is one check, with its figure in `measure` and `value`. DIDI needs the labels `y`, follows
    `sample_weight` and `exposure`, and may name a column of `protected`, which the model is not shown. Predicted
    classes follow the model's threshold, unless `threshold` gives another.

    Of several quantiles or ordered classes, the worst counts. Another library's regressor with several outputs gets a
    row for each, which the column `output` names.

    `reference` is a table to take ranges and categories from. Codes are never probed: those of an mt-bench model, and
    those in `special`, which is as for `fit`.

    The `verdict` is "proved", from the model's own trees or weights; "refuted", by the `rows` and `predictions` beside
    it; or "not refuted". `evidence` says how, or how hard we looked. `leaves_out` names any inputs that a proof
    does not cover, and `row` is the position in X of a row that breaks a Bounded. A proof may take `time_limit` seconds
    for each constraint. `decide=False` only samples, and `verbose` shows the progress.

    >>> from mt_bench.constraints import Increasing
    >>> table = pd.DataFrame({"x": [0.0, 0.5, 1.0]})
    >>> float(audit(lambda rows: -rows["x"], table, [Increasing("x")]).pct_violation[0])
    1.0
    """
    require_number("n_copies", n_copies, 1, 1000, whole=True)
    require_number("time_limit", time_limit, 0, above=True)
    subject = AuditTarget(model, X, constraints, reference, special)
    check_threshold(threshold, len(getattr(subject.model, "classes_", ())))
    outputs = subject.outputs(subject.table)
    population = Population(y, protected, sample_weight, exposure, threshold)
    prover = Prover(subject, time_limit)
    questions = list(product(zip(subject.declared, subject.constraints, strict=True), _judged_together(subject)))
    found = []
    notes = []
    with listener.current(verbose=verbose).progress("Auditing", len(questions)) as advance:
        for (declared, constraint), views in questions:
            output = verdicts.separate_output(views[0])
            name = str(constraint) if output is None else f"{constraint} on {output}"
            if isinstance(constraint, PopulationConstraint):
                middle = views[len(views) // 2]
                measure, value, excess, n_strays = measure_population(middle, constraint, outputs, population)
                figures = _population_figures(measure, value, excess)
                figures |= verdicts.on_population(measure, value, is_broken=figures["pct_violation"] > 0)
                if n_strays:
                    notes.append(f"{name} is measured without {n_strays:,} row(s) whose extreme values lower it.")
            else:
                sample: Any = audit_bounds if isinstance(declared, Bounded) else _audit_shape
                figures, worst = sample(views, declared, outputs, n_copies, random_state)
                if decide:
                    figures |= verdicts.on_probes(views, prover, constraint, outputs, worst, figures, random_state)
            found.append({"constraint": str(constraint), "output": output, **figures})
            advance(f"{name}: {figures.get('verdict', 'measured')}")

    columns = ["constraint", *VIOLATION_COLUMNS, "n_checks", "tolerance", "measure", "value"]
    if subject.has_separate_outputs:
        columns.insert(1, "output")
    if decide:
        table = pd.DataFrame(found, columns=columns + verdicts.VERDICT_COLUMNS).astype({"row": "Int64"})
    else:
        table = pd.DataFrame(found, columns=columns)
    table.attrs["notes"] = notes
    return table


def _judged_together(subject: AuditTarget) -> list[list[AuditTarget]]:
    """For each verdict that a constraint gets, the subject's view of each output that it speaks for."""
    views = subject.each_output()
    return [[view] for view in views] if subject.has_separate_outputs else [views]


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
    """The `top` largest violations that `audit`'s probes find for each shape constraint, at most one for each row.

    `row` is a position in X, `points` lists the variants of that row that were compared, as {feature: value}
    in the user's units, and `predictions` lists the model's outputs there. A model with several outputs also gets the
    column `output`, which names the one with the largest violation. Separate outputs each get their own `top`.
    """
    subject = AuditTarget(model, X, constraints, reference, special)
    outputs = subject.outputs(subject.table)
    found = []
    for constraint, views in product(shape_constraints(subject.declared), _judged_together(subject)):
        worst: dict[int, tuple[Any, ...]] = {}
        for view, sweep in product(views, plan_sweeps(subject, constraint)):
            for checks in probe(view, sweep, view.single(outputs, logit=constraint.on_logit), n_copies, random_state):
                _keep_worst(worst, view, checks, top)
        ranked = sorted(worst.items(), key=lambda item: -item[1][0])[:top]
        found += [(str(constraint.resolve(subject.schema)), row, *details) for row, details in ranked]
    columns = ["constraint", "row", "violation", "points", "predictions"]
    if subject.output_names:
        columns.append("output")
    return pd.DataFrame(found, columns=columns)


def _keep_worst(worst: dict[int, tuple[Any, ...]], subject: AuditTarget, checks: Checks, top: int) -> None:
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
    views: list[AuditTarget], constraint: ShapeConstraint, outputs: Array, n_copies: int, seed: int
) -> tuple[dict[str, Any], Witness | None]:
    figures, counts, tolerances = [], [], []
    witness = None
    for view, sweep in product(views, plan_sweeps(views[0], constraint)):
        predictions = view.single(outputs, logit=constraint.on_logit)
        total = largest = 0.0
        n_violated = n_checks = 0
        for checks in probe(view, sweep, predictions, n_copies, seed):
            with np.errstate(over="ignore"):
                total += float(checks.excess.sum())
            largest = max(largest, float(checks.excess.max()))
            n_violated += int(checks.counted.sum())
            n_checks += int(checks.stencil.active.sum())
            witness = larger(witness, Witness.worst_of(view, checks))
        figures.append((total / max(n_checks, 1), n_violated / max(n_checks, 1), largest))
        counts.append(n_checks)
        tolerances.append(tolerance_for(predictions))
    # The worst sweep counts, as a mean over all of them would let one that finds nothing dilute the others.
    worst = dict(zip(VIOLATION_COLUMNS, np.max(figures, axis=0).tolist(), strict=True))
    return {**worst, "n_checks": counts[0] or max(counts), "tolerance": max(tolerances)}, witness


def _population_figures(measure: str, value: float, excess: float) -> dict[str, Any]:
    excess = excess if excess > 1e-9 else 0.0
    figures = dict(zip(VIOLATION_COLUMNS, (excess, float(excess > 0), excess), strict=True))
    return {**figures, "n_checks": 1, "tolerance": 1e-9, "measure": measure, "value": value}
