"""A constraint's verdict: proved, refuted, or not refuted."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from mt_bench.arrays import Array
from mt_bench.auditing.climbing import climb
from mt_bench.auditing.proofs import Prover
from mt_bench.auditing.subject import Subject
from mt_bench.auditing.witness import Witness, larger
from mt_bench.constraints import Constraint, ShapeConstraint

PROVED, REFUTED, OPEN = "proved", "refuted", "not refuted"
VERDICT_COLUMNS = ["verdict", "evidence", "rows", "predictions"]


def on_probes(
    subject: Subject,
    prover: Prover,
    constraint: Constraint,
    outputs: Array,
    sampled: Witness | None,
    n_checks: int,
    seed: int,
) -> dict[str, Any]:
    """`sampled` is the worst that the `n_checks` probes found."""
    witness, why, looked = sampled, "", f"{n_checks:,} sampled checks"
    if sampled is None:
        if (outcome := prover.decide(constraint)).is_proved:
            return {"verdict": PROVED, "evidence": outcome.how, "rows": [], "predictions": []}
        witness, why = prover.witness, outcome.how
    if isinstance(constraint, ShapeConstraint) and (sampled or not witness):
        climbs = [
            climb(view, constraint, view.single(outputs, logit=constraint.on_logit), seed)
            for view in subject.each_output()
        ]
        witness = larger(witness, *(each.witness for each in climbs))
        looked += f" and a search of {sum(each.n_checks for each in climbs):,} more"
    if witness is None:
        return {"verdict": OPEN, "evidence": f"{looked} found nothing, and {why}", "rows": [], "predictions": []}
    found = {"rows": witness.rows.to_dict("records"), "predictions": witness.predictions.tolist()}
    # A violation that the probes missed must still show among the figures.
    found |= {} if sampled else {"max_violation": witness.size}
    return {"verdict": REFUTED, "evidence": witness.in_words(constraint.features, subject), **found}


def on_population(measure: str, value: float, *, is_broken: bool) -> dict[str, Any]:
    evidence = f"{measure} is {value:.4g} on these rows" + ", and no proof can speak for others" * (not is_broken)
    return {"verdict": REFUTED if is_broken else OPEN, "evidence": evidence, "rows": [], "predictions": []}


def verdict_of(figures: Mapping[str, float]) -> str:
    """On all of a model's shapes and bounds, from its logged shares. It is empty where there are none."""
    if pd.isna(proved := figures.get(f"share_{PROVED}")):
        return ""
    return REFUTED if figures[f"share_{REFUTED}"] else PROVED if proved == 1 else OPEN


def counter_examples(table: pd.DataFrame) -> pd.DataFrame:
    """The rows behind each refuted constraint of an audit, one under the other."""
    lines = [
        [found.constraint, prediction, *row.values()]
        for found in table.itertuples()
        for row, prediction in zip(found.rows, found.predictions, strict=True)
    ]
    names = next((list(rows[0]) for rows in table["rows"] if rows), [])
    return pd.DataFrame(lines, columns=["refuted_constraint", "model_output", *names])
