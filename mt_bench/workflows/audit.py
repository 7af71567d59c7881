"""Auditing a saved model on a user's table, and writing the report."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.auditing.curves import response_curves, worst_curves
from mt_bench.auditing.fairness import fairness, favourable_position
from mt_bench.auditing.subject import output_names
from mt_bench.auditing.verdicts import PROVED, REFUTED
from mt_bench.auditing.violations import audit, worst_violations
from mt_bench.constraints import Bounded
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.databases import shown_url
from mt_bench.datasets.table_task import special_on_columns
from mt_bench.datasets.task_file import task_file_of
from mt_bench.errors import require_number
from mt_bench.files import require_writable_folder
from mt_bench.listener import Listener, listening
from mt_bench.reporting import audit as report
from mt_bench.reporting import fairness as fairness_report
from mt_bench.reporting.charts import Chart
from mt_bench.tables.options import ReadingOptions
from mt_bench.version import __version__
from mt_bench.words import listed
from mt_bench.workflows.audited import Audit, Audited, read_audited

_MOST_DRAWN = 5  # of a constraint's worst rows


def audit_file(asked: Audit, reading: ReadingOptions, listener: Listener) -> bool:
    """Return whether no violation is above the limit."""
    limit, output = asked.max_violation, asked.output or Path("results")
    if limit is not None:
        require_number("--max-violation", limit, 0)
    for flag, least in (("rows", 1), ("top", 1), ("seed", 0)):
        require_number(f"--{flag}", getattr(asked, flag), least, whole=True)
    require_number("--time-limit", asked.time_limit, 0, above=True)
    require_writable_folder(output)
    audited = read_audited(asked, reading, spec := task_file_of(asked.data))
    model, reader, inputs, constraints = audited.model, audited.reader, audited.inputs, audited.constraints
    groups = _groups(audited)
    special = special_on_columns([*(spec.special.items() if spec else ()), *asked.special], list(map(str, inputs)))
    shapes, populations = shape_constraints(constraints), population_constraints(constraints)
    sample = inputs.iloc[np.sort(np.random.default_rng(asked.seed).permutation(len(inputs))[: asked.rows])]
    reference = None if hasattr(model, "schema_") else inputs
    probing: dict[str, Any] = {"reference": reference, "random_state": asked.seed, "special": special}
    bounds = [constraint for constraint in constraints if isinstance(constraint, Bounded)]
    with listening(listener):
        parts = (
            [audit(model, sample, [*shapes, *bounds], time_limit=asked.time_limit, **probing)]
            if shapes or bounds or not populations
            else []
        )
    parts += [audit(model, inputs, populations, reference=inputs, **audited.population)] if populations else []
    found = pd.concat(parts, ignore_index=True)
    violated = [constraint for constraint, share in zip(shapes, found["pct_violation"], strict=False) if share > 0]
    worst = worst_violations(model, sample, violated, top=asked.top, **probing) if violated else None

    classes = np.asarray(getattr(model, "classes_", ())).tolist()
    measured = f"probability of {classes[1]!r}" if len(classes) == 2 else "prediction"
    measured = names[len(names) // 2] if len(names := output_names(model)) > 0 else measured
    probed = "all" if len(sample) == len(inputs) else f"a sample of {len(sample):,} of the"
    notes = [f"Note: {note}" for note in (*reader.notes, *(note for part in parts for note in part.attrs["notes"]))]
    checked = f"the {measured} around {probed} {len(inputs):,} rows"
    over, verdict = _verdict(found, limit, requires_proof=asked.require_proof)
    adverse = fairness_report.warnings_of(groups[0])[:3] if groups else []
    verdict = " ".join([verdict, *adverse])
    worst_words = None if worst is None else report.worst_in_words(worst, sample.index)
    for line in notes + [f"Probed {checked} of {reader.sheet.path}."] * bool(shapes):
        listener.say(line)
    if len(found):
        listener.show_table(report.verdicts_table(found), "Verdicts")
        listener.show_table(report.violations_table(found), "Violations")
    if groups:
        listener.show_table(fairness_report.groups_in_words(groups[0]), "Fairness")
        listener.say(groups[1])
    if worst_words is not None:
        listener.show_table(worst_words, "The worst violations")
    about = {
        "Model": _named(asked.model),
        "Data": f"{reader.sheet.path}, {len(inputs):,} rows",
        "Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}, with mt-bench {__version__}",
    } | ({"Probed": f"{checked}, with seed {asked.seed}"} if shapes else {})
    charts = _charts(model, sample, [*violated, *shapes], worst, measured, reference=reference, special=special)
    n_features = len({feature for constraint in shapes for feature in constraint.features})
    is_alarm = over or bool(adverse) or (limit is None and bool((found["verdict"] == REFUTED).any()))
    findings = report.Findings(verdict, is_alarm, about, notes, found, worst_words, *charts, n_features, groups)
    listener.say(f"Wrote {', '.join(map(str, report.write_report(findings, output)))}")
    listener.say(verdict)
    return not over


def _groups(audited: Audited) -> tuple[pd.DataFrame, str] | None:
    if not audited.population:
        return None
    table = fairness(audited.model, audited.inputs, **audited.population, **audited.selecting)
    classes, threshold = np.asarray(getattr(audited.model, "classes_", ())).tolist(), audited.selecting["threshold"]
    favourable = favourable_position(classes, audited.selecting["favourable"], threshold)
    return table, fairness_report.meaning(classes, favourable, threshold)


def _named(model: str) -> str:
    """A file may be replaced by another of the same name, so it gets its digest."""
    if not (path := Path(model)).is_file():
        return shown_url(model)
    with path.open("rb") as file:
        return f"{model} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}…)"


def _verdict(found: pd.DataFrame, limit: float | None, *, requires_proof: bool) -> tuple[bool, str]:
    """Whether the limit is passed, and the outcome in a sentence."""
    if found.empty:
        return requires_proof, "There is no constraint to audit, so only the groups were measured."
    # Rounding noise below the audit's tolerance is no violation, even under a limit of 0.
    broken, unproved = found[found["verdict"] == REFUTED], found["constraint"][found["verdict"] != PROVED]
    if limit is not None and len(over := broken["constraint"][broken["avg_violation"] > limit]):
        return True, f"Failed: avg_violation is above {limit:g} for {listed(over, 20)}."
    if len(broken) and (limit == 0 or requires_proof):
        return True, f"Failed: refuted {listed(broken['constraint'], 20)}."
    if requires_proof and len(unproved):
        return True, f"Failed: no violation was found, but there is no proof of {listed(unproved, 20)}."
    if unproved.empty:
        return False, "No violation was found, and every constraint is proved for all inputs."
    if broken.empty:
        return False, f"No violation was found. For {listed(unproved, 20)}, that is evidence and not proof."
    which = f"{len(broken):,} of {len(found):,} constraint(s): {listed(broken['constraint'], 20)}."
    if limit is None:
        return False, f"Violations were found for {which}"
    return False, f"Passed: no avg_violation is above {limit:g}. There are smaller violations for {which}"


def _charts(
    model: Any, sample: pd.DataFrame, shapes: list[Any], worst: pd.DataFrame | None, measured: str, **how: Any
) -> tuple[list[Chart], list[Chart]]:
    """Of the worst rows, and of the response, for as many of `shapes` as a page can hold."""
    if not (drawn := list(dict.fromkeys(shapes))[: report.MAX_PANELS]):
        return [], []
    worst_charts = [
        report.worst_chart(worst_curves(model, sample, each, own[:_MOST_DRAWN], **how), each, measured, sample.index)
        for each in drawn
        if worst is not None and len(own := worst[worst["constraint"] == str(each)])
    ]
    curves = response_curves(model, sample, drawn, zoom=True, **how)
    return worst_charts, report.response_charts(curves, drawn, measured, sample.index)
