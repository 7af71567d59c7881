"""The report of `fit`: one page with all that a validator needs to accept a model or to refuse it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mt_bench._utils.resampling import Estimate
from mt_bench._utils.words import listed, number, percentage
from mt_bench.auditing.verdicts import PROVED
from mt_bench.models.card import Card
from mt_bench.reporting import fairness
from mt_bench.reporting.audit import verdicts_table, violations_table
from mt_bench.reporting.charts import GREY, Axis, Chart, Look, Series
from mt_bench.reporting.concerns import Findings, Rival, concerns, outcome, shapes_and_bounds, verdict_on
from mt_bench.reporting.document import Document
from mt_bench.reporting.glossary import add_glossary
from mt_bench.reporting.tables import shown_estimate

_MOST_LISTED = 25  # of the features, by importance or by drift
_CARD_CELLS = {
    "points": "{:.1f}".format,
    "relativity": "{:.3f}".format,
    "rows": "{:,.0f}".format,
    "actual over expected": "{:.2f}".format,
}
_REFERENCE = Look(GREY, dash="dot")


@dataclass(frozen=True)
class Evidence:
    """`unbound` names the model without its population constraints. A table may come with what its figures mean."""

    findings: Findings
    title: str
    about: Mapping[str, str]
    columns: pd.DataFrame
    members: pd.DataFrame
    training: Mapping[str, Estimate]
    scored: str
    tenths: pd.DataFrame
    compared: str  # what `tenths` has the means of
    about_rivals: str
    cut_offs: tuple[pd.DataFrame, str] | None
    factors: tuple[pd.DataFrame, str] | None
    card: Card | None
    unbound: str | None
    shape_cost: Sequence[str]
    importances: pd.Series
    about_importances: str
    curves: Sequence[Chart]
    about_curves: str
    bounds: pd.DataFrame
    fair_calibration: Sequence[str]
    provenance: Mapping[str, str]


def write_report(evidence: Evidence, path: Path) -> None:
    document = Document(evidence.title)
    on_scores = (_scores, _calibration, _decisions, _rivals)
    for add in (_summary, _data, *on_scores, _response, _card, _audit, _fairness, _drift, _closing):
        add(document, evidence)
    add_glossary(document)
    document.write_page(path)


def _summary(document: Document, evidence: Evidence) -> None:
    known = [(name, score) for name, score in evidence.findings.held_out.items() if not np.isnan(score.value)]
    leading = known if len(known) <= 3 else [*known[:2], known[-1]]
    scores = listed(f"{name} is {shown_estimate(score)}" for name, score in leading)
    points = concerns(evidence.findings)
    document.verdict(f"On the held-out rows, {scores}. {outcome(points)}", is_alarm=bool(points))
    if points:
        document.points((f"Point {position}", point) for position, point in enumerate(points, 1))
    if evidence.findings.refit_audit is not None:
        of_saved = "The card, the file's digest" if evidence.card else "The file's digest"
        document.text(
            "There are two models. The refitted one was trained on all rows, and is the one that was kept. "
            f"{of_saved} and the last verdicts under Constraints are its own. Every other figure belongs to the first "
            "model, which has not seen the held-out rows."
        )


def _data(document: Document, evidence: Evidence) -> None:
    document.heading("The data and the model")
    document.points(evidence.about.items())
    document.table(evidence.columns)
    for note in evidence.findings.notes:
        if not note.startswith("Warning"):  # those are points of the summary
            document.text(note)
    if len(evidence.members):
        text = "The model is a weighted mean of these members."
        if len(evidence.bounds):
            text += (
                " They learnt from labels tilted towards the fairness bound, and were then mixed with other such fits."
            )
        document.text(text)
        document.table(evidence.members)


def _scores(document: Document, evidence: Evidence) -> None:
    document.heading("Scores")
    document.text(
        f"{evidence.scored} No held-out row trained the model or chose a setting. {fairness.BRACKETS} They allow for "
        "the luck of the held-out rows, or of their groups."
    )
    training = {name: shown_estimate(Estimate(score.value)) for name, score in evidence.training.items()}
    rows = [(name, shown_estimate(score), training.get(name, "")) for name, score in evidence.findings.held_out.items()]
    document.table(pd.DataFrame(rows, columns=["score", "held-out rows", "training rows"]))


def _calibration(document: Document, evidence: Evidence) -> None:
    document.heading("Calibration and lift")
    text = f"The held-out rows in tenths, from the lowest predictions. The figures are means of: {evidence.compared}."
    if "pinball" in evidence.findings.held_out:
        text += " The expected one is the middle quantile's, so it need not match a mean: see the shares above."
    document.text(text)

    tenths = evidence.tenths.dropna(subset="actual")
    charts = [_calibration_chart(tenths)]
    shown = {
        "tenth": np.arange(1, len(tenths) + 1),
        "rows": tenths["rows"].map("{:,}".format),
        "expected": tenths["expected"].map(number),
        "actual": [shown_estimate(actual) for actual in map(Estimate, tenths["actual"], tenths["low"], tenths["high"])],
    }
    overall = float(tenths["actual"] @ tenths["weight"])
    if overall > 0 and tenths["actual"].min() >= 0:
        lifts = tenths[["actual", "low", "high"]] / overall
        charts.append(_lift_chart(lifts))
        shares = lifts["actual"] * tenths["weight"]
        shown["lift"] = lifts["actual"].map("{:.2f}".format)
        shown["share of the total from here up"] = shares[::-1].cumsum()[::-1].map("{:.0%}".format)
    document.charts("calibration", "Calibration and lift", charts)
    document.table(pd.DataFrame(shown))


def _decisions(document: Document, evidence: Evidence) -> None:
    for heading, section in (("Cut-offs", evidence.cut_offs), ("Actual over expected by factor", evidence.factors)):
        if section:
            table, meaning = section
            document.heading(heading)
            document.text(meaning)
            document.table(table)


def _card(document: Document, evidence: Evidence) -> None:
    card = evidence.card
    if card is None:
        return
    document.heading("The scorecard" if card.scale else "The model as a table")
    document.text(" ".join([*card.explanation(), "mt-bench export writes it as a workbook, with all its digits."]))
    lines = card.lines()
    labels = (lines.pop("feature") + ": " + lines.pop("bin")).str.removesuffix(": ")
    shown = pd.DataFrame(
        {name: values.map(_CARD_CELLS.get(str(name), number), "ignore") for name, values in lines.items()}
    )
    shown.insert(0, "bin", labels)
    document.table(shown.fillna(""))


def _calibration_chart(tenths: pd.DataFrame) -> Chart:
    ends = [tenths["expected"].min(), tenths["expected"].max()]
    diagonal = Series("equal", ends, ends, look=_REFERENCE)
    notes = [f"tenth {position}" for position in range(1, len(tenths) + 1)]
    intervals = (tenths["low"], tenths["high"])
    points = Series("a tenth", tenths["expected"], tenths["actual"], "points", y_ends=intervals, notes=notes)
    return Chart("Calibration", Axis("expected"), Axis("actual"), [diagonal, points])


def _lift_chart(lifts: pd.DataFrame) -> Chart:
    series = [
        Series("all rows", [1, len(lifts)], [1, 1], look=_REFERENCE),
        Series("a tenth", np.arange(1, len(lifts) + 1), lifts["actual"], "both", y_ends=(lifts["low"], lifts["high"])),
    ]
    return Chart("Lift", Axis("tenth", "whole"), Axis("lift"), series)


def _rivals(document: Document, evidence: Evidence) -> None:
    model = evidence.findings.rivals[0]
    names = [rival.name for rival in evidence.findings.rivals]
    about_linear = " linear is a generalised linear model (GLM) with no constraint." if "linear" in names else ""
    document.heading("Rivals")
    document.text(
        "Each had the same training rows, and another method its default settings. "
        "A ratio under 1 favours the reported model." + about_linear + evidence.about_rivals
    )
    rows = []
    for rival in evidence.findings.rivals:
        row = {"model": rival.name}
        row |= {name.removeprefix("test_"): number(value) for name, value in rival.figures.items() if _is_listed(name)}
        if "pct_violation" in rival.figures:
            row["pct_violation"] = percentage(rival.figures["pct_violation"])
        ratio = "" if rival is model else rival.ratio.shown(".3f")
        row[f"loss of {model.name} over this one's"] = ratio
        row["which is better"] = _which_is_better(model, rival) if ratio else ""
        rows.append(row)
    document.table(pd.DataFrame(rows).fillna(""))


def _which_is_better(model: Rival, rival: Rival) -> str:
    verdict = verdict_on(rival.ratio)
    return {"better": model.name, "worse": rival.name, "within the noise": "neither, clearly"}.get(verdict, verdict)


def _is_listed(figure: str) -> bool:
    return not figure.endswith("_violation") and not figure.startswith("test_below_")


def _response(document: Document, evidence: Evidence) -> None:
    top = evidence.importances[:_MOST_LISTED]
    document.heading("What drives the model")
    some = ""
    if len(top) < len(evidence.importances):
        some = f" The first {len(top)} of {len(evidence.importances):,} features are drawn."
    document.text(f"{evidence.about_importances} For each row's own, use predict --reasons.{some}")
    bars = Series("importance", top, top.index, "bars", in_legend=False)
    document.charts(
        "importance",
        "Importances",
        [Chart("Importance", Axis("mean size of the contribution"), Axis("", "names"), [bars])],
    )
    if evidence.curves:
        document.text(evidence.about_curves)
        document.charts("curves", "Response curves", evidence.curves)


def _audit(document: Document, evidence: Evidence) -> None:
    document.heading("Constraints")
    for claim in evidence.findings.claims or ["No constraint was declared."]:
        document.text(claim)
    for line in evidence.shape_cost:
        document.text(line)
    probed = shapes_and_bounds(evidence.findings.audit)
    if len(probed):
        document.text("The audit reads the stored model for a proof, and probes it around held-out rows.")
        document.table(verdicts_table(probed))
        unproved = probed[probed["verdict"] != PROVED]
        if len(unproved):
            document.table(violations_table(unproved))
    refit_audit = evidence.findings.refit_audit
    if refit_audit is not None and len(refit_audit):
        document.text("The refitted model has an audit of its own.")
        document.table(verdicts_table(refit_audit))


def _fairness(document: Document, evidence: Evidence) -> None:
    has_protected = evidence.findings.groups or evidence.findings.why_no_groups
    if not (has_protected or len(evidence.bounds)):
        return
    document.heading("Fairness" if has_protected else "Population constraints")
    if len(evidence.bounds):
        document.text(
            "A bound is about the training rows. New rows differ from those by chance, and may lie outside it."
        )
        document.table(evidence.bounds.map(lambda cell: f"{cell:.3f}" if isinstance(cell, float) else cell))
    for rival in evidence.findings.rivals:
        if rival.name == evidence.unbound and rival.ratio.value > 0:
            document.text(_cost_of_the_bound(evidence.findings.rivals[0], rival))
    for line in evidence.fair_calibration:
        document.text(line)
    if evidence.findings.groups:
        fairness.add_groups(document, *evidence.findings.groups)
    elif evidence.findings.why_no_groups:
        document.text(evidence.findings.why_no_groups)


def _cost_of_the_bound(model: Rival, unbound: Rival) -> str:
    changes = []
    for name in ("auc", "accuracy", "r2", "d2"):
        key = f"test_{name}"
        if key in model.figures:
            changes.append(f"{name} {number(model.figures[key])} against {number(unbound.figures[key])}")
    return (
        f"The cost: the held-out loss is {unbound.ratio.shown('.3f')} times that of {unbound.name}, "
        f"with {listed(changes)}."
    )


def _drift(document: Document, evidence: Evidence) -> None:
    if evidence.findings.drift.empty:
        return
    document.heading("Drift")
    answers = evidence.findings.drift[:2]  # the prediction and the target
    features = evidence.findings.drift[2:].sort_values("PSI", ascending=False, kind="stable")
    text = (
        "Between the scored training rows and the held-out ones, each counted once. Two random samples of these sizes "
        "exceed the last column one time in twenty."
    )
    if len(features) > _MOST_LISTED:
        text += f" These are the {_MOST_LISTED} features that moved most."
    document.text(text)
    shown = pd.concat([answers, features[:_MOST_LISTED]])
    document.table(shown.map(lambda cell: f"{cell:.4f}" if isinstance(cell, float) else cell))


def _closing(document: Document, evidence: Evidence) -> None:
    document.heading("Repeating it")
    document.points(evidence.provenance.items())
    document.heading("Sign-off")
    model = evidence.title.removesuffix(": model report")
    files = [(name, text) for name, text in evidence.provenance.items() if name.startswith(("Model file", "MLflow"))]
    blanks = [(what, "_" * 28) for what in ("Decision", "Conditions", "Name and role", "Date and signature")]
    document.points([("Model", model), *files, *blanks])
