"""The audit: how far a model breaks each of its constraints, and where."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd

from mt_bench._utils import listener
from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.auditing import verdicts
from mt_bench.auditing.populations import Population, measure_population
from mt_bench.auditing.probes.bounds import probe_bounds
from mt_bench.auditing.probes.shapes import probe_shape, worst_rows
from mt_bench.auditing.probes.turning import Located, locate
from mt_bench.auditing.probes.witness import larger
from mt_bench.auditing.proofs.prover import Prover
from mt_bench.auditing.rules import rule_figures
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Bounded, Constraint, PopulationConstraint, Rule, ShapeConstraint
from mt_bench.constraints.checks import shape_constraints
from mt_bench.constraints.rule import require_distinct_names
from mt_bench.constraints.turning import Turning
from mt_bench.errors import require_number
from mt_bench.objectives.decision import check_threshold

_FIGURE_COLUMNS = ["avg_violation", "pct_violation", "max_violation", "n_checks", "tolerance", "measure", "value"]
_POPULATION_TOLERANCE = 1e-9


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
    """Measure how far a model breaks each constraint around the rows of X, and give each a verdict.

    The audit first samples: it asks the model about variants of each row, the *probes*, and compares the answers. If
    that finds nothing, it tries a proof from the model's own trees or weights. Unless the constraint is proved, a
    search for the worst violation follows.

    Where the data do not fill a range evenly, further *sweeps* of probes follow the data, and each figure is the
    worst sweep's. Of several quantiles or ordered classes, the worst counts. A population constraint, such as DIDI,
    is one check on all rows. A `Rule` is measured on all rows too, and each entry of its constraints is a check.

    Parameters
    ----------
    model : estimator, booster, ONNX model or callable
        Anything with `predict_proba` or `predict`, or a function from rows to numbers.
    X : table, array or sparse matrix
        The rows around which the model is probed. A table may be of pandas, polars or Arrow.
    constraints : list of Constraint, optional
        By default, those that the model was fitted under, as far as it remembers them.
    y : array-like, optional
        The labels of the rows, against which fairness is measured. Several outputs need a column each.
    n_copies : int, default=10
        The number of fresh probes of each row, for each constraint, from 1 to 1,000.
    reference : table or array, optional
        Rows to take the ranges and categories from. By default those come from the training rows of a model of
        mt-bench, and otherwise from X.
    random_state : int, default=0
        The seed of the probes. With the same seed, every model meets the same ones.
    special : dict, optional
        Maps a column to its special codes, as for `fit`. These are never probed, and nor are those that a model of
        mt-bench carries.
    protected : table or column, optional
        Columns that a fairness constraint may name, and that the model is not shown.
    sample_weight : array-like, optional
        How much each row counts in a fairness constraint.
    exposure : array-like, optional
        For a model of rates, the time or amount over which each label arose. Fairness constraints follow it.
    threshold : float, optional
        The probability from which population constraints on classes count a row as positive. By default it is the
        model's own.
    decide : bool, default=True
        Whether to go on to a proof and a search. With False the audit only samples, and gives no verdict.
    time_limit : float, default=60.0
        The seconds that each constraint's proof may take.
    verbose : bool, default=False
        Whether to print a line as each constraint is decided.

    Returns
    -------
    DataFrame
        A row for each constraint. Its `attrs["notes"]` lists any remarks, such as that DIDI left out stray rows.
        The columns from `verdict` on are absent if `decide` is False.

        - `constraint`: the constraint as text.
        - `output`: only for another library's regressor with several outputs, each of which gets a row of its own.
        - `avg_violation`: the mean of max(0, violation) over all checks, in the labels' units.
        - `pct_violation`: the share of checks, from 0 to 1, above the tolerance.
        - `max_violation`: the largest that the probes, the search or a proof found. It is never under that of the
          counter-example.
        - `n_checks`: the number of checks in one sweep.
        - `tolerance`: the size up to which a violation counts as noise. For a shape or a bound it is 1e-5 times the
          spread of the predictions. For a rule it is 1% of the scale of its worst check.
        - `measure`, `value`: a population constraint's figure, such as `didi_ratio` or `odds_gap`.
          For a rule it is `rule_NAME`: the largest violation as a share of its scale, which is usually its bound.
        - `verdict`: "proved" for every input, "refuted" or "not refuted". A loaded model's `Rule` has no code, and
          is "not measured".
        - `evidence`: how it was proved, what refutes it, or how hard the audit looked and why there is no proof.
        - `rows`, `predictions`: the counter-example, as whole rows, and the model's answers for them.
        - `row`: for a refuted `Bounded`, the position in X of the row that breaks it most. If a mix of rows is
          worse, `rows` holds that too.
        - `leaves_out`: the inputs that a proof does not cover, such as special codes. It is empty if it covers all.

    See Also
    --------
    worst_violations : The rows behind the largest violations.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Decreasing, Increasing
    >>> X = pd.DataFrame({"rooms": [1, 2, 3]})
    >>> table = audit(lambda rows: -2.0 * rows["rooms"], X, [Increasing("rooms"), Decreasing("rooms")])
    >>> table[["verdict", "max_violation"]].to_numpy().tolist()
    [['refuted', 4.0], ['not refuted', 0.0]]
    """
    require_number("n_copies", n_copies, 1, 1000, whole=True)
    require_number("time_limit", time_limit, 0, above=True)
    target = AuditTarget(model, X, constraints, reference, special)
    check_threshold(threshold, len(target.predictor.classes))
    require_distinct_names(target.declared)
    auditor = _Auditor(
        outputs=target.outputs(target.table),
        population=Population(y, protected, sample_weight, exposure, threshold),
        prover=Prover(target, time_limit) if decide else None,
        n_copies=n_copies,
        seed=random_state,
        notes=[],
    )

    questions = list(product(zip(target.declared, target.constraints, strict=True), _judged_together(target)))
    lines = []
    with listener.current(verbose=verbose).progress("Auditing", len(questions)) as advance:
        for (declared, constraint), views in questions:
            output = verdicts.separate_output(views[0])
            name = str(constraint) if output is None else f"{constraint} on {output}"
            if isinstance(constraint, PopulationConstraint):
                figures = auditor.measure(views, constraint, name)
            elif isinstance(constraint, Rule):
                figures = auditor.measure_rule(views, constraint)
            else:
                figures = auditor.probe(views, declared, constraint)
            lines.append({"constraint": str(constraint), "output": output, **figures})
            advance(f"{name}: {figures.get('verdict', 'measured')}")

    columns = ["constraint", *_FIGURE_COLUMNS]
    if target.has_separate_outputs:
        columns.insert(1, "output")
    if decide:
        table = pd.DataFrame(lines, columns=columns + verdicts.VERDICT_COLUMNS).astype({"row": "Int64"})
    else:
        table = pd.DataFrame(lines, columns=columns)
    table.attrs["notes"] = auditor.notes
    return table


@dataclass(frozen=True)
class _Auditor:
    """Fills in the lines of one audit. `outputs` are the model's for X, and without a `prover` it only samples."""

    outputs: Array
    population: Population
    prover: Prover | None
    n_copies: int
    seed: int
    notes: list[str]

    def probe(self, views: list[AuditTarget], declared: Constraint, resolved: Constraint) -> dict[str, Any]:
        located = _located(views, resolved, self.outputs)
        if isinstance(declared, Bounded):
            figures, worst = probe_bounds(views, declared, self.outputs, self.n_copies, self.seed)
        else:
            assert isinstance(declared, ShapeConstraint)
            parts = located.parts if located else [declared]
            figures, worst = probe_shape(views, parts, self.outputs, self.n_copies, self.seed)
        if located:
            resolved = located.turning
            worst = larger(worst, located.witness)
            figures["n_checks"] = figures["n_checks"] or located.n_checks
            figures["max_violation"] = max(figures["max_violation"], worst.size if worst else 0.0)
        if self.prover is None:
            return figures
        verdict = verdicts.on_probes(views, self.prover, resolved, self.outputs, worst, figures, self.seed, located)
        return figures | verdicts.with_turning_point(verdict, resolved, is_chosen=located is not None)

    def measure(self, views: list[AuditTarget], constraint: PopulationConstraint, name: str) -> dict[str, Any]:
        middle_output = views[len(views) // 2]
        measured = measure_population(middle_output, constraint, self.outputs, self.population)
        self.notes.extend(remark for remark in measured.remarks if remark not in self.notes)
        if measured.n_strays:
            self.notes.append(f"{name} is measured without {measured.n_strays:,} row(s) whose extreme values lower it.")
        is_broken = bool(measured.excess > _POPULATION_TOLERANCE)
        excess = measured.excess if is_broken else 0.0
        return {
            "avg_violation": excess,
            "pct_violation": float(is_broken),
            "max_violation": excess,
            "n_checks": 1,
            "tolerance": _POPULATION_TOLERANCE,
            "measure": measured.name,
            "value": measured.value,
            **verdicts.on_population(constraint, measured.name, measured.value, is_broken=is_broken),
        }

    def measure_rule(self, views: list[AuditTarget], rule: Rule) -> dict[str, Any]:
        middle_output = views[len(views) // 2]
        figures = rule_figures(middle_output, rule, self.outputs, self.population)
        if figures["verdict"] == verdicts.UNMEASURED:
            self.notes.append(f"{rule} is not measured: {figures['evidence']}.")
        return figures


def _located(views: list[AuditTarget], resolved: Constraint, outputs: Array) -> Located | None:
    """None unless the constraint has a turning point that neither the user nor the model gives."""
    if isinstance(resolved, Turning) and resolved.at is None:
        return locate(views, resolved, outputs)
    return None


def _judged_together(target: AuditTarget) -> list[list[AuditTarget]]:
    """For each verdict that a constraint gets, the target's view of each output that it speaks for."""
    views = target.each_output()
    return [[view] for view in views] if target.has_separate_outputs else [views]


def summarise(table: pd.DataFrame) -> dict[str, float]:
    """An audit as flat metrics: the shape constraints pooled over all their checks, and the population measures."""
    is_shape = table["measure"].isna()
    measures = table[~is_shape].groupby("measure")["value"].max()
    summary = {str(name): float(value) for name, value in measures.items()}
    shapes = table[is_shape]
    if shapes.empty:
        return summary
    share_of_checks = shapes["n_checks"] / max(shapes["n_checks"].sum(), 1)
    summary["avg_violation"] = float(shapes["avg_violation"] @ share_of_checks)
    summary["pct_violation"] = float(shapes["pct_violation"] @ share_of_checks)
    summary["max_violation"] = float(shapes["max_violation"].max())
    if "verdict" in table:
        for verdict in (verdicts.PROVED, verdicts.REFUTED):
            summary[f"share_{verdict}"] = float((shapes["verdict"] == verdict).mean())
    return summary


@shares_parameters(audit.__doc__)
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
    """List the rows and values behind the largest violations that the probes of `audit` find.

    Parameters
    ----------
    top : int, default=5
        The most violations to list for each shape constraint, with at most one for each row of X. The separate
        outputs of another library's regressor get that many each.

    Returns
    -------
    DataFrame
        A row for each violation, from the largest of each constraint.

        - `constraint`: the constraint as text.
        - `row`: the position in X of the row that was varied.
        - `violation`: its size, in the labels' units.
        - `points`: the variants of that row that were compared, each as {feature: value} in the units of X.
        - `predictions`: the model's answers for those.
        - `output`: only for a model with several outputs, the one with the largest violation.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import worst_violations
    >>> from mt_bench.constraints import Increasing
    >>> X = pd.DataFrame({"rooms": [1, 2, 3], "rate": [1.0, 5.0, 2.0]})
    >>> worst = worst_violations(lambda rows: -rows["rate"] * rows["rooms"], X, [Increasing("rooms")], top=1)
    >>> worst[["row", "violation", "predictions"]].to_numpy().tolist()
    [[1, 10.0, [-5.0, -15.0]]]
    """
    target = AuditTarget(model, X, constraints, reference, special)
    outputs = target.outputs(target.table)
    lines = []
    for constraint, views in product(shape_constraints(target.declared), _judged_together(target)):
        resolved = constraint.resolve(target.schema)
        located = _located(views, resolved, outputs)
        parts = located.parts if located else [constraint]
        for worst in worst_rows(views, parts, outputs, n_copies, random_state, top):
            lines.append({"constraint": str(resolved), **vars(worst)})
    columns = ["constraint", "row", "violation", "points", "predictions"]
    if target.output_names:
        columns.append("output")
    return pd.DataFrame(lines, columns=columns)
