"""A constraint's verdict: proved, refuted, or not refuted."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import listed
from mt_bench.auditing.probes.counterexample_search import search
from mt_bench.auditing.probes.turning import Located, directions_of
from mt_bench.auditing.probes.witness import Witness, larger
from mt_bench.auditing.proofs.prover import Prover
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Constraint, Interactions, ShapeConstraint
from mt_bench.constraints.rules.compiled import Miss
from mt_bench.constraints.turning import Turning

PROVED = "proved"
REFUTED = "refuted"
OPEN = "not refuted"
UNMEASURED = "not measured"  # only for a rule without its code
VERDICT_COLUMNS = ["verdict", "evidence", "rows", "predictions", "row", "leaves_out"]


def on_probes(
    views: list[AuditTarget],
    prover: Prover,
    constraint: Constraint,
    outputs: Array,
    sampled: Witness | None,
    figures: Mapping[str, Any],
    seed: int,
    located: Located | None = None,
) -> dict[str, Any]:
    """One verdict on all the outputs in `views`. The probes gave the `figures`, and `sampled` is their worst.

    `located` is for a constraint whose turning point the audit chose.
    """
    target = views[0]
    witness = sampled
    why_unproved = ""
    if sampled is None:
        outcome = prover.decide(constraint, separate_output(target))
        if outcome.is_proved:
            evidence = outcome.how
            if outcome.leaves_out:
                evidence += f". The proof leaves out {outcome.leaves_out}"
            return _verdict(PROVED, evidence) | {"leaves_out": outcome.leaves_out}
        why_unproved = outcome.how
        if located is None:
            witness = prover.witness
        elif prover.witness:  # it refutes the point that was tried, and another one may do
            why_unproved = "no turning point was found for which there is a proof"

    effort = f"{figures['n_checks']:,} sampled checks"
    if isinstance(constraint, ShapeConstraint) and not isinstance(constraint, Interactions):
        # A proof stops at its first counter-example, which need not be the largest, so the search runs even then.
        n_searched = 0
        parts = located.parts if located else [constraint]
        searched = [side for part in parts for side in directions_of(part)]
        for view, shape in product(views, searched):
            result = search(view, shape, view.single(outputs, shape), seed)
            witness = larger(witness, result.witness)
            n_searched += result.n_checks
        effort += f" and a search of {n_searched:,} more"
    if witness is None:
        return _verdict(OPEN, f"{effort} found nothing, and {why_unproved}")
    return refuted_by(witness, constraint, target, figures["max_violation"])


def refuted_by(witness: Witness, constraint: Constraint, target: AuditTarget, largest_so_far: float) -> dict[str, Any]:
    """The columns of an audit's line that a counter-example sets."""
    evidence = witness.in_words(constraint.features, target)
    if isinstance(constraint, Interactions):
        evidence = _joint_effect(witness, constraint, target)
    return _verdict(REFUTED, evidence) | {
        "rows": witness.rows.to_dict("records"),
        "predictions": witness.predictions.tolist(),
        "row": witness.position,
        "max_violation": max(largest_so_far, witness.size),
    }


def _joint_effect(witness: Witness, constraint: Interactions, target: AuditTarget) -> str:
    """The columns at fault are those in which the witness's rows differ."""
    names: list[Any] = [name for name in target.schema.names if witness.rows[name].nunique(dropna=False) > 1]
    scale = {"logit": " in log-odds", "log": " in logarithms", None: ""}[target.link_of(constraint)]
    return f"{listed(names, 8)} interact by {witness.size:.4g}{scale}: {witness.in_words(names, target)}"


def with_turning_point(verdict: dict[str, Any], constraint: Constraint, *, is_chosen: bool) -> dict[str, Any]:
    """The verdict on a Peak or a Valley says where it turns. The audit may have `chosen` that point."""
    if not isinstance(constraint, Turning):
        return verdict
    remark = f"This is for {constraint.stated()}"
    if is_chosen:
        remark += ", the turning point that suits the model best"
    return verdict | {"evidence": f"{verdict['evidence']}. {remark}"}


def on_population(constraint: Constraint, measure: str, value: float, *, is_broken: bool) -> dict[str, Any]:
    evidence = f"{measure} is {value:.4g} on these rows, against {constraint.stated()}"
    if is_broken:
        return _verdict(REFUTED, evidence)
    return _verdict(OPEN, f"{evidence}, and no proof can speak for others")


def on_rule(miss: Miss) -> dict[str, Any]:
    if miss.is_met:
        return _verdict(OPEN, f"on these rows {miss}. No proof can speak for others")
    return _verdict(REFUTED, f"on these rows {miss}")


def unmeasured(why: str) -> dict[str, Any]:
    return _verdict(UNMEASURED, why)


def _verdict(verdict: str, evidence: str) -> dict[str, Any]:
    return {"verdict": verdict, "evidence": evidence, "rows": [], "predictions": [], "row": None, "leaves_out": ""}


def separate_output(target: AuditTarget) -> str | None:
    """The name of the output that is looked at, if each gets a verdict of its own."""
    return target.output_names[target.output] if target.has_separate_outputs else None


def constraint_names(table: pd.DataFrame) -> pd.Series:
    """What each line of an audit, or of its worst violations, is about: the constraint, and any one output."""
    if "output" not in table:
        return table["constraint"]
    return table["constraint"] + " on " + table["output"]


def with_row_numbers(table: pd.DataFrame, row_numbers: Sequence[int]) -> pd.DataFrame:
    """An audit, with each row under its number in the file in place of its position among the audited rows."""
    table = table.copy()
    for line, position in table["row"].dropna().items():
        number = row_numbers[position]
        table.loc[line, "row"] = number
        table.loc[line, "evidence"] = f"row {number}" + table["evidence"][line].removeprefix(f"row {position}")
    return table


def verdict_of(figures: Mapping[str, float]) -> str:
    """On all of a model's shapes and bounds, from its logged shares. It is empty where there are none."""
    share_proved = figures.get(f"share_{PROVED}")
    if pd.isna(share_proved):
        return ""
    if figures[f"share_{REFUTED}"]:
        return REFUTED
    return PROVED if share_proved == 1 else OPEN


def counter_examples(table: pd.DataFrame) -> pd.DataFrame:
    """The rows behind each refuted constraint of an audit, one under the other."""
    lines = []
    for name, rows, predictions in zip(constraint_names(table), table["rows"], table["predictions"], strict=True):
        for row, prediction in zip(rows, predictions, strict=True):
            lines.append([name, prediction, *row.values()])
    columns = next((list(rows[0]) for rows in table["rows"] if rows), [])
    return pd.DataFrame(lines, columns=["refuted_constraint", "model_output", *columns])
