"""The report of `fit`: one page with all that a validator needs to accept a model or to refuse it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mt_bench._utils.resampling import Estimate
from mt_bench._utils.words import listed, number, percentage
from mt_bench.auditing.verdicts import REFUTED
from mt_bench.reporting import fairness
from mt_bench.reporting.audit import verdicts_table, violations_table
from mt_bench.reporting.charts import GREY, Axis, Chart, Look, Series
from mt_bench.reporting.document import Document
from mt_bench.reporting.glossary import add_glossary

_MOST_LISTED = 25  # of the features, by importance or by drift
_MOST_ADVERSE = 6  # groups that the summary names
_NOTABLE_PSI = 0.1
_REFERENCE = Look(GREY, dash="dot")


@dataclass(frozen=True)
class Rival:
    name: str
    figures: Mapping[str, float]
    ratio: Estimate  # the reported model's loss over this one's


@dataclass(frozen=True)
class Evidence:
    """The first of `rivals` is the model itself.

    `unbound` names it without its population constraints, and `unshaped` without its shapes beyond directions.
    """

    title: str
    about: Mapping[str, str]
    columns: pd.DataFrame
    notes: Sequence[str]
    claims: Sequence[str]
    members: pd.DataFrame
    held_out: Mapping[str, Estimate]
    training: Mapping[str, Estimate]
    scored: str
    tenths: pd.DataFrame
    compared: str  # what `tenths` has the means of
    rivals: Sequence[Rival]
    about_accuracy: str
    unbound: str | None
    unshaped: str | None
    shape_cost: Sequence[str]
    importances: pd.Series
    about_importances: str
    curves: Sequence[Chart]
    about_curves: str
    audit: pd.DataFrame
    bounds: pd.DataFrame
    fair_calibration: Sequence[str]
    groups: tuple[pd.DataFrame, str] | None
    why_no_groups: str  # if there are protected columns, but no table of them
    drift: pd.DataFrame
    provenance: Mapping[str, str]


def write_report(evidence: Evidence, path: Path) -> None:
    document = Document(evidence.title)
    for add in (_summary, _data, _scores, _calibration, _rivals, _response, _audit, _fairness, _drift, _closing):
        add(document, evidence)
    add_glossary(document)
    document.write_page(path)


def verdict_on(ratio: Estimate) -> str:
    """Of one model's loss over another's."""
    if not ratio.has_interval:
        return "the same" if np.isclose(ratio.value, 1) else "too few cases to tell"
    if ratio.high < 1:
        return "better"
    return "worse" if ratio.low > 1 else "within the noise"


def _shown(estimate: Estimate) -> str:
    size = abs(estimate.value)
    if size >= 1000:
        return estimate.shown(",.0f")
    return estimate.shown(".3f" if size >= 0.1 else ".3g")


def concerns(evidence: Evidence) -> list[str]:
    """The points that need a validator's decision."""
    lines = (*evidence.notes, *evidence.claims)
    points = [line.removeprefix("Warning: ") for line in lines if line.startswith("Warning")]

    probed = _shapes_and_bounds(evidence.audit)
    refuted = [row.constraint for row in probed.itertuples() if row.verdict == REFUTED]
    if refuted:
        points.append(f"The audit found violations of {listed(refuted, 8)}.")

    balance = evidence.held_out.get("actual over expected")
    if balance and (balance.low > 1 or balance.high < 1):
        side = "little" if balance.low > 1 else "much"
        points.append(f"The model predicts too {side} on the held-out rows: actual over expected is {_shown(balance)}.")

    # The cost of the shapes is among the warnings already, if it is large enough to matter.
    rivals = [rival for rival in evidence.rivals[1:] if rival.name != evidence.unshaped]
    ahead = [rival.name for rival in rivals if verdict_on(rival.ratio) == "worse"]
    if ahead:
        points.append(f"The model has a clearly higher loss than {listed(ahead)}.")

    if evidence.groups:
        adverse = fairness.warnings_of(evidence.groups[0])
        points += adverse[:_MOST_ADVERSE]
        if len(adverse) > _MOST_ADVERSE:
            points.append(f"The adverse-impact ratio is under 0.8 for {len(adverse) - _MOST_ADVERSE} more group(s).")
    if evidence.why_no_groups:
        points.append(evidence.why_no_groups)

    drift = evidence.drift
    moved = drift["column"][(drift["PSI"] > _NOTABLE_PSI) & (drift["PSI"] > 2 * drift["by chance"])]
    if len(moved):
        points.append(f"The held-out rows differ from the training rows in {listed(moved, 8)}.")
    return [point[0].upper() + point[1:] for point in points]


def _shapes_and_bounds(audit: pd.DataFrame) -> pd.DataFrame:
    """The audit without the lines of population constraints, which alone have a measure."""
    return audit[audit["measure"].isna()] if len(audit) else audit


def _summary(document: Document, evidence: Evidence) -> None:
    known = [(name, score) for name, score in evidence.held_out.items() if not np.isnan(score.value)]
    leading = known if len(known) <= 3 else [*known[:2], known[-1]]
    scores = listed(f"{name} is {_shown(score)}" for name, score in leading)
    points = concerns(evidence)
    if not points:
        outcome = "No check raised a point."
    elif len(points) == 1:
        outcome = "1 point needs a decision."
    else:
        outcome = f"{len(points)} points need a decision."
    document.verdict(f"On the held-out rows, {scores}. {outcome}", is_alarm=bool(points))
    if points:
        document.points((f"Point {position}", point) for position, point in enumerate(points, 1))


def _data(document: Document, evidence: Evidence) -> None:
    document.heading("The data and the model")
    document.points(evidence.about.items())
    document.table(evidence.columns)
    for note in evidence.notes:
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
    training = {name: _shown(Estimate(score.value)) for name, score in evidence.training.items()}
    rows = [(name, _shown(score), training.get(name, "")) for name, score in evidence.held_out.items()]
    document.table(pd.DataFrame(rows, columns=["score", "held-out rows", "training rows"]))


def _calibration(document: Document, evidence: Evidence) -> None:
    document.heading("Calibration and lift")
    text = f"The held-out rows in tenths, from the lowest predictions. The figures are means of: {evidence.compared}."
    if "pinball" in evidence.held_out:
        text += " The expected one is the middle quantile's, so it need not match a mean: see the shares above."
    document.text(text)

    tenths = evidence.tenths.dropna(subset="actual")
    charts = [_calibration_chart(tenths)]
    shown = {
        "tenth": np.arange(1, len(tenths) + 1),
        "rows": tenths["rows"].map("{:,}".format),
        "expected": tenths["expected"].map(number),
        "actual": [_shown(actual) for actual in map(Estimate, tenths["actual"], tenths["low"], tenths["high"])],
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
    model = evidence.rivals[0]
    document.heading("Rivals")
    document.text(
        "Each had the same training rows, and another method its default settings. "
        "A ratio under 1 favours the reported model." + evidence.about_accuracy
    )
    rows = []
    for rival in evidence.rivals:
        row = {"model": rival.name}
        row |= {name.removeprefix("test_"): number(value) for name, value in rival.figures.items() if _is_listed(name)}
        if "pct_violation" in rival.figures:
            row["pct_violation"] = percentage(rival.figures["pct_violation"])
        ratio = "" if rival is model else rival.ratio.shown(".3f")
        row[f"loss of {model.name} over its own"] = f"{ratio}: {verdict_on(rival.ratio)}" if ratio else ""
        rows.append(row)
    document.table(pd.DataFrame(rows).fillna(""))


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
    for claim in evidence.claims or ["No constraint was declared."]:
        document.text(claim)
    for line in evidence.shape_cost:
        document.text(line)
    probed = _shapes_and_bounds(evidence.audit)
    if len(probed):
        document.text("The audit reads the stored model for a proof, and probes it around held-out rows.")
        document.table(verdicts_table(probed))
        document.table(violations_table(probed))


def _fairness(document: Document, evidence: Evidence) -> None:
    has_protected = evidence.groups or evidence.why_no_groups
    if not (has_protected or len(evidence.bounds)):
        return
    document.heading("Fairness" if has_protected else "Population constraints")
    if len(evidence.bounds):
        document.text(
            "A bound is about the training rows. New rows differ from those by chance, and may lie outside it."
        )
        document.table(evidence.bounds.map(lambda cell: f"{cell:.3f}" if isinstance(cell, float) else cell))
    for rival in evidence.rivals:
        if rival.name == evidence.unbound and rival.ratio.value > 0:
            document.text(_cost_of_the_bound(evidence.rivals[0], rival))
    for line in evidence.fair_calibration:
        document.text(line)
    if evidence.groups:
        fairness.add_groups(document, *evidence.groups)
    elif evidence.why_no_groups:
        document.text(evidence.why_no_groups)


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
    document.heading("Drift")
    answers = evidence.drift[:2]  # the prediction and the target
    features = evidence.drift[2:].sort_values("PSI", ascending=False, kind="stable")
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
    document.points((what, "_" * 28) for what in ("Decision", "Conditions", "Name and role", "Date and signature"))
