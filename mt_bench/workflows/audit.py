"""Auditing a saved model on a user's table, and writing the report."""

import hashlib
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.databases import shown_url
from mt_bench._utils.files import require_writable_folder
from mt_bench._utils.listener import Listener, listening
from mt_bench._utils.words import listed
from mt_bench.auditing.curves import worst_curves
from mt_bench.auditing.drawn_falls import with_response_falls, with_worst_falls
from mt_bench.auditing.fairness import fairness, favourable_position
from mt_bench.auditing.responses import responses
from mt_bench.auditing.target import AuditTarget
from mt_bench.auditing.thresholds import threshold_of
from mt_bench.auditing.verdicts import PROVED, REFUTED, constraint_names, with_row_numbers
from mt_bench.auditing.violations import audit, worst_violations
from mt_bench.constraints import Bounded, Constraint, ShapeConstraint
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.datasets.table_task import special_on_columns
from mt_bench.datasets.task_file import task_file_of
from mt_bench.errors import require_number
from mt_bench.reporting import audit as report
from mt_bench.reporting import fairness as fairness_report
from mt_bench.reporting.charts import Chart
from mt_bench.tables.options import ReadingOptions
from mt_bench.version import __version__
from mt_bench.workflows.audited import Audit, Audited, read_audited

_MOST_DRAWN = 5  # of a constraint's worst rows


def audit_file(asked: Audit, reading: ReadingOptions, listener: Listener) -> bool:
    """Return whether the model passes: no violation is above the limit, and any proof that is required is there."""
    _require_numbers(asked)
    output = asked.output or Path("results")
    require_writable_folder(output)
    spec = task_file_of(asked.data)
    report.require_room(output, [Path(asked.model), asked.data, spec.data if spec else asked.data])
    audited = read_audited(asked, reading, spec)
    model, inputs = audited.model, audited.inputs
    groups = _groups(audited)

    special = special_on_columns([*(spec.special.items() if spec else ()), *asked.special], list(map(str, inputs)))
    ranges: dict[str, Any] = {"reference": None if hasattr(model, "schema_") else inputs, "special": special}
    sample = inputs.iloc[np.sort(np.random.default_rng(asked.seed).permutation(len(inputs))[: asked.rows])]
    with listening(listener):
        found, audit_notes = _audit_table(asked, audited, sample, ranges)
    shapes = shape_constraints(audited.constraints)
    violated = _among(shapes, found[found["verdict"] == REFUTED])
    sampled = _among(shapes, found[found["pct_violation"] > 0])
    worst = None
    if sampled:
        worst = worst_violations(model, sample, sampled, top=asked.top, random_state=asked.seed, **ranges)

    drawn = list(dict.fromkeys([*violated, *shapes]))[: report.MAX_PANELS]
    subject = AuditTarget(model, sample, drawn, **ranges)
    found, response_charts, about_curves = _draw_responses(found, subject, shapes)
    found, worst_charts = _draw_worst(found, subject, drawn, worst, ranges)

    has_failed, outcome = _outcome(found, asked, audited.skipped)
    adverse = fairness_report.warnings_of(groups[0])[:3] if groups else []
    is_ungated_violation = asked.max_violation is None and bool((found["verdict"] == REFUTED).any())
    about = {
        "Model": _named(asked.model),
        "Data": f"{audited.reader.sheet.path}, {len(inputs):,} rows",
        "Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}, with mt-bench {__version__}",
    }
    if audited.skipped:
        about["Not audited"] = listed(constraint.stated() for constraint in audited.skipped)
    notes = [f"Note: {note}" for note in (*audited.reader.notes, *audited.notes, *audit_notes)]
    for note in notes:
        listener.say(note)

    if len(found) > found["measure"].count():
        which = "all" if len(sample) == len(inputs) else f"a sample of {len(sample):,} of the"
        probed = f"{_all_measured(subject)} around {which} {len(inputs):,} rows"
        about["Probed"] = f"{probed}, with seed {asked.seed}"
        listener.say(f"Probed {probed} of {audited.reader.sheet.path}.")
    worst_words = None if worst is None else report.worst_in_words(worst, sample.index)
    _show_tables(listener, found, groups, worst_words)

    findings = report.Findings(
        verdict=" ".join([outcome, *adverse]),
        is_alarm=has_failed or bool(adverse) or is_ungated_violation,
        about=about,
        notes=notes,
        found=found,
        worst=worst_words,
        worst_charts=worst_charts,
        response_charts=response_charts,
        about_curves=about_curves,
        groups=groups,
    )
    listener.say(f"Wrote {', '.join(map(str, report.write_report(findings, output)))}")
    listener.say(findings.verdict)
    return not has_failed


def _require_numbers(asked: Audit) -> None:
    if asked.max_violation is not None:
        require_number("--max-violation", asked.max_violation, 0)
    for flag, least in (("rows", 1), ("top", 1), ("seed", 0)):
        require_number(f"--{flag}", getattr(asked, flag), least, whole=True)
    require_number("--time-limit", asked.time_limit, 0, above=True)


def _audit_table(
    asked: Audit, audited: Audited, sample: pd.DataFrame, ranges: dict[str, Any]
) -> tuple[pd.DataFrame, list[str]]:
    """And its notes. Shapes and bounds are probed around the sample, but a population constraint is about all rows."""
    model, inputs = audited.model, audited.inputs
    bounds = [constraint for constraint in audited.constraints if isinstance(constraint, Bounded)]
    probed = [*shape_constraints(audited.constraints), *bounds]
    populations = population_constraints(audited.constraints)
    # The quick part is first, as it may refuse the labels.
    parts = [audit(model, inputs, populations, reference=inputs, **audited.population)] if populations else []
    if probed or not populations:
        table = audit(model, sample, probed, time_limit=asked.time_limit, random_state=asked.seed, **ranges)
        parts.insert(0, with_row_numbers(table, sample.index))
    return pd.concat(parts, ignore_index=True), [note for part in parts for note in part.attrs["notes"]]


def _among(shapes: list[ShapeConstraint], lines: pd.DataFrame) -> list[ShapeConstraint]:
    names = set(lines["constraint"])
    return [constraint for constraint in shapes if str(constraint) in names]


def _groups(audited: Audited) -> tuple[pd.DataFrame, str] | None:
    if audited.selecting is None:
        return None
    table = fairness(audited.model, audited.inputs, **audited.population, **audited.selecting)
    classes = np.asarray(getattr(audited.model, "classes_", ())).tolist()
    threshold = threshold_of(audited.model, audited.population["threshold"])
    favourable = favourable_position(classes, audited.selecting["favourable"], threshold)
    return table, fairness_report.meaning(classes, favourable, threshold)


def _show_tables(
    listener: Listener, found: pd.DataFrame, groups: tuple[pd.DataFrame, str] | None, worst: pd.DataFrame | None
) -> None:
    if len(found):
        listener.show_table(report.verdicts_table(found), "Verdicts")
        listener.show_table(report.violations_table(found), "Violations")
    if groups:
        listener.show_table(fairness_report.groups_in_words(groups[0]), "Fairness")
        listener.say(groups[1])
    if worst is not None:
        listener.show_table(worst, "The worst violations")


def _named(model: str) -> str:
    """A file may be replaced by another of the same name, so it gets its digest."""
    if not (path := Path(model)).is_file():
        return shown_url(model)
    with path.open("rb") as file:
        return f"{model} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}…)"


def _outcome(found: pd.DataFrame, asked: Audit, skipped: list[Constraint]) -> tuple[bool, str]:
    """Whether the audit fails, and its outcome in words, with all that it does not speak for."""
    if found.empty:
        return asked.require_proof, "There is no constraint to audit, so only the groups were measured."
    found = found.assign(constraint=constraint_names(found))
    failure = _failure(found, asked)
    sentences = [failure or _without_failure(found, asked.max_violation, is_whole=not skipped)]
    for left_out, lines in found[found["leaves_out"] != ""].groupby("leaves_out", sort=False):
        sentences.append(f"The proof of {listed(lines['constraint'], 20)} leaves out {left_out}.")
    if skipped:
        names = listed((constraint.stated() for constraint in skipped), 20)
        sentences.append(f"Not audited, as other constraints were given in their place: the model's own {names}.")
    return failure is not None, " ".join(sentences)


def _failure(found: pd.DataFrame, asked: Audit) -> str | None:
    # Rounding noise below the audit's tolerance refutes nothing, so it passes even a limit of 0.
    refuted = found[found["verdict"] == REFUTED]
    if asked.max_violation is not None:
        over = refuted[refuted["max_violation"] > asked.max_violation]
        if len(over):
            return f"Failed: max_violation is above {asked.max_violation:g} for {listed(over['constraint'], 20)}."
    unproved = found[found["verdict"] != PROVED]
    if not asked.require_proof or unproved.empty:
        return None
    if len(refuted):
        return f"Failed: refuted {listed(refuted['constraint'], 20)}."
    return f"Failed: no violation was found, but there is no proof of {listed(unproved['constraint'], 20)}."


def _without_failure(found: pd.DataFrame, limit: float | None, *, is_whole: bool) -> str:
    """The audit `is_whole` if it skipped none of the model's constraints."""
    refuted = found["constraint"][found["verdict"] == REFUTED]
    unproved = found["constraint"][found["verdict"] != PROVED]
    if unproved.empty:
        which = "every constraint" if is_whole else listed(found["constraint"], 20)
        verb = "is" if is_whole or len(found) == 1 else "are"
        reach = ", with some inputs left out" if (found["leaves_out"] != "").any() else " for all inputs"
        return f"No violation was found, and {which} {verb} proved{reach}."
    if refuted.empty:
        return f"No violation was found. For {listed(unproved, 20)}, that is evidence and not proof."
    which = f"{len(refuted):,} of {len(found):,} constraint(s): {listed(refuted, 20)}."
    if limit is None:
        return f"Violations were found for {which}"
    return (
        f"Passed: no violation that was found is above {limit:g}. There are smaller ones for {which} "
        "That is no proof that a larger one does not exist."
    )


def _measured(subject: AuditTarget) -> str:
    """The one output that this view of the subject gives."""
    if subject.output_names:
        return subject.output_names[subject.output]
    classes = np.asarray(getattr(subject.model, "classes_", ())).tolist()
    return f"probability of {classes[1]!r}" if len(classes) == 2 else "prediction"


def _all_measured(subject: AuditTarget) -> str:
    if len(subject.output_names) > 1:
        return f"each output ({listed(subject.output_names, 8)})"
    return f"the {_measured(subject)}"


def _draw_worst(
    found: pd.DataFrame,
    subject: AuditTarget,
    shapes: list[ShapeConstraint],
    worst: pd.DataFrame | None,
    ranges: dict[str, Any],
) -> tuple[pd.DataFrame, list[Chart]]:
    """The audit with what the curves add to it, and a chart for each constraint and output that a page can hold."""
    charts: list[Chart] = []
    if worst is None:
        return found, charts
    for constraint, view in product(shapes, subject.each_output()):
        lines = worst[worst["constraint"] == str(constraint)]
        if "output" in worst:
            lines = lines[lines["output"] == _measured(view)]
        if len(lines) and len(charts) < report.MAX_PANELS:
            curves = worst_curves(subject.model, subject.table, constraint, lines[:_MOST_DRAWN], **ranges)
            charts.append(report.worst_chart(curves, constraint, _measured(view), subject.table.index))
            found = with_worst_falls(found, view, constraint, curves)
    return found, charts


def _draw_responses(
    found: pd.DataFrame, subject: AuditTarget, shapes: list[ShapeConstraint]
) -> tuple[pd.DataFrame, list[Chart], str]:
    """The audit with what the curves add to it, their charts, and what those show.

    The subject has those of `shapes` that are to be drawn.
    """
    views = subject.each_output() if subject.has_separate_outputs else [subject]
    charts: list[Chart] = []
    for view in views:
        if len(charts) < report.MAX_PANELS:
            drawn = responses(view)
            charts += report.response_charts(drawn, shapes, _measured(view))
            found = with_response_falls(found, view, drawn)
    text = report.about_responses(drawn, len(subject.table), "probed rows")
    text += " Values far from all the others are probed, but not drawn."
    n_curves = len(views) * len({feature for constraint in shapes for feature in constraint.features})
    if len(charts) < n_curves:
        text += f" {len(charts)} of the {n_curves:,} curves are drawn, those of violated constraints first."
    return found, charts, text
