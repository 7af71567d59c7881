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
from mt_bench.auditing.verdicts import PROVED, REFUTED, UNMEASURED, constraint_names, with_row_numbers
from mt_bench.auditing.violations import audit, worst_violations
from mt_bench.constraints import Bounded, Constraint, ShapeConstraint
from mt_bench.constraints.checks import measured_constraints, shape_constraints
from mt_bench.datasets.table_spec import TableSpec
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
    groups = _fairness_table(audited)

    inputs = audited.inputs
    picked = np.random.default_rng(asked.seed).permutation(len(inputs))[: asked.rows]
    sample = inputs.iloc[np.sort(picked)]
    ranges = _range_arguments(asked, audited, spec)
    with listening(listener):
        table, audit_notes = _audit_table(asked, audited, sample, ranges)
    shapes = shape_constraints(audited.constraints)
    worst = _worst_rows(asked, audited, sample, _among(shapes, table[table["pct_violation"] > 0]), ranges)

    violated = _among(shapes, table[table["verdict"] == REFUTED])
    drawn = list(dict.fromkeys([*violated, *shapes]))[: report.MAX_PANELS]
    target = AuditTarget(audited.predictor, sample, drawn, **ranges)
    table, response_charts, about_curves = _draw_responses(table, target, shapes)
    table, worst_charts = _draw_worst(table, target, drawn, worst, ranges)

    about = _about(asked, audited)
    notes = [f"Note: {note}" for note in (*audited.reader.notes, *audited.notes, *audit_notes)]
    for note in notes:
        listener.say(note)
    if table["measure"].isna().any():
        probed = _what_was_probed(target, len(inputs))
        about["Probed"] = f"{probed}, with seed {asked.seed}"
        listener.say(f"Probed {probed} of {audited.reader.sheet.path}.")
    worst_words = None if worst is None else report.worst_in_words(worst, sample.index)
    _show_tables(listener, table, groups, worst_words)

    has_failed, outcome = _outcome(table, asked, audited.skipped)
    adverse = fairness_report.warnings_of(groups[0])[:3] if groups else []
    is_ungated_violation = asked.max_violation is None and bool((table["verdict"] == REFUTED).any())
    findings = report.Findings(
        verdict=" ".join([outcome, *adverse]),
        is_alarm=has_failed or bool(adverse) or is_ungated_violation,
        about=about,
        notes=notes,
        found=table,
        worst=worst_words,
        worst_charts=worst_charts,
        response_charts=response_charts,
        about_curves=about_curves,
        groups=groups,
    )
    written = report.write_report(findings, output)
    listener.say(f"Wrote {', '.join(map(str, written))}")
    listener.say(findings.verdict)
    return not has_failed


def _require_numbers(asked: Audit) -> None:
    if asked.max_violation is not None:
        require_number("--max-violation", asked.max_violation, 0)
    require_number("--rows", asked.rows, 1, whole=True)
    require_number("--top", asked.top, 1, whole=True)
    require_number("--seed", asked.seed, 0, whole=True)
    require_number("--time-limit", asked.time_limit, 0, above=True)


def _range_arguments(asked: Audit, audited: Audited, spec: TableSpec | None) -> dict[str, Any]:
    """`reference` and `special`. A model of ours knows its ranges, and any other gets those of the whole table."""
    in_task_file = spec.special.items() if spec else ()
    special = special_on_columns([*in_task_file, *asked.special], list(map(str, audited.inputs)))
    reference = audited.inputs if audited.predictor.schema is None else None
    return {"reference": reference, "special": special}


def _audit_table(
    asked: Audit, audited: Audited, sample: pd.DataFrame, ranges: dict[str, Any]
) -> tuple[pd.DataFrame, list[str]]:
    """The audit and its notes. Shapes and bounds are probed around the sample, and the rest measured on all rows."""
    inputs = audited.inputs
    bounds = [constraint for constraint in audited.constraints if isinstance(constraint, Bounded)]
    probed = [*shape_constraints(audited.constraints), *bounds]
    populations = measured_constraints(audited.constraints)
    tables = []
    if populations:  # the quick step is first, as it may refuse the labels
        tables.append(audit(audited.predictor, inputs, populations, reference=inputs, **audited.population_arguments))
    if probed or not populations:
        table = audit(audited.predictor, sample, probed, time_limit=asked.time_limit, random_state=asked.seed, **ranges)
        tables.insert(0, with_row_numbers(table, sample.index))
    notes = [note for table in tables for note in table.attrs["notes"]]
    return pd.concat(tables, ignore_index=True), notes


def _worst_rows(
    asked: Audit, audited: Audited, sample: pd.DataFrame, violated: list[ShapeConstraint], ranges: dict[str, Any]
) -> pd.DataFrame | None:
    if not violated:
        return None
    return worst_violations(audited.predictor, sample, violated, top=asked.top, random_state=asked.seed, **ranges)


def _among(shapes: list[ShapeConstraint], lines: pd.DataFrame) -> list[ShapeConstraint]:
    names = set(lines["constraint"])
    return [constraint for constraint in shapes if str(constraint) in names]


def _fairness_table(audited: Audited) -> tuple[pd.DataFrame, str] | None:
    """The table, and what its figures mean."""
    if audited.fairness_arguments is None:
        return None
    table = fairness(audited.predictor, audited.inputs, **audited.population_arguments, **audited.fairness_arguments)
    classes = audited.predictor.classes.tolist()
    threshold = threshold_of(audited.predictor, audited.population_arguments["threshold"])
    favourable = favourable_position(classes, audited.fairness_arguments["favourable"], threshold)
    return table, fairness_report.meaning(classes, favourable, threshold)


def _about(asked: Audit, audited: Audited) -> dict[str, str]:
    about = {
        "Model": _named(asked.model),
        "Data": f"{audited.reader.sheet.path}, {len(audited.inputs):,} rows",
        "Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}, with mt-bench {__version__}",
    }
    if audited.skipped:
        about["Not audited"] = listed(constraint.stated() for constraint in audited.skipped)
    return about


def _show_tables(
    listener: Listener, table: pd.DataFrame, groups: tuple[pd.DataFrame, str] | None, worst: pd.DataFrame | None
) -> None:
    if len(table):
        listener.show_table(report.verdicts_table(table), "Verdicts")
        listener.show_table(report.violations_table(table), "Violations")
    if groups:
        listener.show_table(fairness_report.groups_in_words(groups[0]), "Fairness")
        listener.say(groups[1])
    if worst is not None:
        listener.show_table(worst, "The worst violations")


def _named(model: str) -> str:
    """A file may be replaced by another of the same name, so it gets its digest."""
    path = Path(model)
    if not path.is_file():
        return shown_url(model)
    with path.open("rb") as file:
        return f"{model} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}…)"


def _outcome(table: pd.DataFrame, asked: Audit, skipped: list[Constraint]) -> tuple[bool, str]:
    """Whether the audit fails, and its outcome in words, with all that it does not speak for."""
    if table.empty:
        return asked.require_proof, "There is no constraint to audit, so only the groups were measured."
    table = table.assign(constraint=constraint_names(table))
    failure = _failure(table, asked)
    is_unmeasured = table["verdict"] == UNMEASURED
    sentences = [failure] if failure else []
    if not failure and not is_unmeasured.all():
        is_whole = not skipped and not is_unmeasured.any()
        sentences.append(_without_failure(table[~is_unmeasured], asked.max_violation, is_whole=is_whole))
    if is_unmeasured.any():
        names = listed(table["constraint"][is_unmeasured], 20)
        sentences.append(f"Not measured, as a model file holds no code: {names}.")
    for left_out, lines in table[table["leaves_out"] != ""].groupby("leaves_out", sort=False):
        sentences.append(f"The proof of {listed(lines['constraint'], 20)} leaves out {left_out}.")
    if skipped:
        names = listed((constraint.stated() for constraint in skipped), 20)
        sentences.append(f"Not audited, as other constraints were given in their place: the model's own {names}.")
    return failure is not None, " ".join(sentences)


def _failure(table: pd.DataFrame, asked: Audit) -> str | None:
    # Rounding noise below the audit's tolerance refutes nothing, so it passes even a limit of 0.
    refuted = table[table["verdict"] == REFUTED]
    if asked.max_violation is not None:
        over = refuted[refuted["max_violation"] > asked.max_violation]
        if len(over):
            return f"Failed: max_violation is above {asked.max_violation:g} for {listed(over['constraint'], 20)}."
        if (table["verdict"] == UNMEASURED).any():
            return "Failed: --max-violation cannot be checked for a rule. Name the constraints that it is for."
    unproved = table[table["verdict"] != PROVED]
    if not asked.require_proof or unproved.empty:
        return None
    if len(refuted):
        return f"Failed: refuted {listed(refuted['constraint'], 20)}."
    return f"Failed: no violation was found, but there is no proof of {listed(unproved['constraint'], 20)}."


def _without_failure(table: pd.DataFrame, limit: float | None, *, is_whole: bool) -> str:
    """The audit `is_whole` if it skipped none of the model's constraints."""
    refuted = table["constraint"][table["verdict"] == REFUTED]
    unproved = table["constraint"][table["verdict"] != PROVED]
    if unproved.empty:
        which = "every constraint" if is_whole else listed(table["constraint"], 20)
        verb = "is" if is_whole or len(table) == 1 else "are"
        reach = ", with some inputs left out" if (table["leaves_out"] != "").any() else " for all inputs"
        return f"No violation was found, and {which} {verb} proved{reach}."
    if refuted.empty:
        return f"No violation was found. For {listed(unproved, 20)}, that is evidence and not proof."
    which = f"{len(refuted):,} of {len(table):,} constraint(s): {listed(refuted, 20)}."
    if limit is None:
        return f"Violations were found for {which}"
    return (
        f"Passed: no violation that was found is above {limit:g}. There are smaller ones for {which} "
        "That is no proof that a larger one does not exist."
    )


def _output_name(target: AuditTarget) -> str:
    """The one output that this view of the target gives."""
    if target.output_names:
        return target.output_names[target.output]
    classes = target.predictor.classes.tolist()
    return f"probability of {classes[1]!r}" if len(classes) == 2 else "prediction"


def _what_was_probed(target: AuditTarget, n_rows: int) -> str:
    if len(target.output_names) > 1:
        outputs = f"each output ({listed(target.output_names, 8)})"
    else:
        outputs = f"the {_output_name(target)}"
    n_probed = len(target.table)
    which = "all" if n_probed == n_rows else f"a sample of {n_probed:,} of the"
    return f"{outputs} around {which} {n_rows:,} rows"


def _draw_worst(
    table: pd.DataFrame,
    target: AuditTarget,
    shapes: list[ShapeConstraint],
    worst: pd.DataFrame | None,
    ranges: dict[str, Any],
) -> tuple[pd.DataFrame, list[Chart]]:
    """The audit with what the curves add to it, and a chart for each constraint and output that a page can hold."""
    charts: list[Chart] = []
    if worst is None:
        return table, charts
    for constraint, view in product(shapes, target.each_output()):
        lines = worst[worst["constraint"] == str(constraint)]
        if "output" in worst:
            lines = lines[lines["output"] == _output_name(view)]
        if len(lines) and constraint.shaped_features and len(charts) < report.MAX_PANELS:
            curves = worst_curves(target.predictor, target.table, constraint, lines[:_MOST_DRAWN], **ranges)
            charts.append(report.worst_chart(curves, constraint, _output_name(view), target.table.index))
            table = with_worst_falls(table, view, constraint, curves)
    return table, charts


def _draw_responses(
    table: pd.DataFrame, target: AuditTarget, shapes: list[ShapeConstraint]
) -> tuple[pd.DataFrame, list[Chart], str]:
    """The audit with what the curves add to it, their charts, and what those show.

    The target has those of `shapes` that are to be drawn.
    """
    views = target.each_output() if target.has_separate_outputs else [target]
    charts: list[Chart] = []
    for view in views:
        if len(charts) < report.MAX_PANELS:
            drawn = responses(view)
            charts += report.response_charts(drawn, shapes, _output_name(view))
            table = with_response_falls(table, view, drawn)
    if not charts:
        return table, charts, ""
    text = report.about_responses(drawn, len(target.table), "probed rows")
    text += " Values far from all the others are probed, but not drawn."
    n_curves = len(views) * len({feature for constraint in shapes for feature in constraint.shaped_features})
    if len(charts) < n_curves:
        text += f" {len(charts)} of the {n_curves:,} curves are drawn, those of violated constraints first."
    return table, charts, text
