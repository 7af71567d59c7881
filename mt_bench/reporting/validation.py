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
    """The first of `rivals` is the model itself, and `unbound` names it without its population constraints."""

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
    importances: pd.Series
    about_importances: str
    curves: Sequence[Chart]
    about_curves: str
    audit: pd.DataFrame
    bounds: pd.DataFrame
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
    return "better" if ratio.high < 1 else "worse" if ratio.low > 1 else "within the noise"


def _shown(estimate: Estimate) -> str:
    return estimate.shown(",.0f" if abs(estimate.value) >= 1000 else ".3f" if abs(estimate.value) >= 0.1 else ".3g")


def concerns(evidence: Evidence) -> list[str]:
    found = [
        line.removeprefix("Warning: ") for line in (*evidence.notes, *evidence.claims) if line.startswith("Warning")
    ]
    if len(audit := evidence.audit) and len(broken := audit[(audit["verdict"] == REFUTED) & audit["measure"].isna()]):
        found.append(f"The audit found violations of {listed(broken['constraint'], 8)}.")
    if (balance := evidence.held_out.get("actual over expected")) and (balance.low > 1 or balance.high < 1):
        side = "little" if balance.low > 1 else "much"
        found.append(f"The model predicts too {side} on the held-out rows: actual over expected is {_shown(balance)}.")
    if ahead := [rival.name for rival in evidence.rivals[1:] if verdict_on(rival.ratio) == "worse"]:
        found.append(f"The model has a clearly higher loss than {listed(ahead)}.")
    if evidence.groups:
        adverse = fairness.warnings_of(evidence.groups[0])
        found += adverse[:_MOST_ADVERSE]
        if len(adverse) > _MOST_ADVERSE:
            found.append(f"The adverse-impact ratio is under 0.8 for {len(adverse) - _MOST_ADVERSE} more group(s).")
    if evidence.why_no_groups:
        found.append(evidence.why_no_groups)
    drift = evidence.drift
    if len(moved := drift["column"][(drift["PSI"] > _NOTABLE_PSI) & (drift["PSI"] > 2 * drift["by chance"])]):
        found.append(f"The held-out rows differ from the training rows in {listed(moved, 8)}.")
    return [line[0].upper() + line[1:] for line in found]


def _summary(document: Document, evidence: Evidence) -> None:
    found = concerns(evidence)
    leading = [(name, score) for name, score in evidence.held_out.items() if not np.isnan(score.value)]
    leading = leading[:2] + leading[2:][-1:]
    scores = listed(f"{name} is {_shown(own)}" for name, own in leading)
    outcome = (
        f"{len(found)} point{'s need' if found[1:] else ' needs'} a decision." if found else "No check raised a point."
    )
    document.verdict(f"On the held-out rows, {scores}. {outcome}", is_alarm=bool(found))
    if found:
        document.points((f"Point {at}", line) for at, line in enumerate(found, 1))


def _data(document: Document, evidence: Evidence) -> None:
    document.heading("The data and the model")
    document.points(evidence.about.items())
    document.table(evidence.columns)
    for note in evidence.notes:
        document.text(note)
    if len(evidence.members):
        tilted = (
            " They learnt from labels tilted towards the fairness bound, and were then mixed with a second such fit."
        )
        document.text("The model is a weighted mean of these members." + tilted * bool(len(evidence.bounds)))
        document.table(evidence.members)


def _scores(document: Document, evidence: Evidence) -> None:
    document.heading("Scores")
    document.text(
        f"{evidence.scored} No held-out row trained the model or chose a setting. {fairness.BRACKETS} They allow for "
        "the luck of the held-out rows, or of their groups."
    )
    training = {name: _shown(Estimate(own.value)) for name, own in evidence.training.items()}
    rows = [(name, _shown(own), training.get(name, "")) for name, own in evidence.held_out.items()]
    document.table(pd.DataFrame(rows, columns=["score", "held-out rows", "training rows"]))


def _calibration(document: Document, evidence: Evidence) -> None:
    table = evidence.tenths.dropna(subset="actual")
    numbers, overall = np.arange(1, len(table) + 1), float(table["actual"] @ table["weight"])
    document.heading("Calibration and lift")
    is_quantile = "pinball" in evidence.held_out
    document.text(
        f"The held-out rows in tenths, from the lowest predictions. The figures are means of: {evidence.compared}."
        + " The expected one is the middle quantile's, so it need not match a mean: see the shares above." * is_quantile
    )
    ends, notes = [table["expected"].min(), table["expected"].max()], [f"tenth {at}" for at in numbers]
    spread = (table["low"], table["high"])
    points = Series("a tenth", table["expected"], table["actual"], "points", y_ends=spread, notes=notes)
    charts = [
        Chart("Calibration", Axis("expected"), Axis("actual"), [Series("equal", ends, ends, look=_REFERENCE), points])
    ]
    actual = [_shown(Estimate(*own)) for own in table[["actual", "low", "high"]].itertuples(index=False)]
    shown = {"tenth": numbers, "rows": table["rows"].map("{:,}".format), "expected": table["expected"].map(number)}
    shown["actual"] = actual
    if overall > 0 and table["actual"].min() >= 0:
        lifts, spread = table["actual"] / overall, (table["low"] / overall, table["high"] / overall)
        series = [
            Series("all rows", [1, len(table)], [1, 1], look=_REFERENCE),
            Series("a tenth", numbers, lifts, "both", y_ends=spread),
        ]
        charts.append(Chart("Lift", Axis("tenth", "whole"), Axis("lift"), series))
        shown["lift"] = lifts.map("{:.2f}".format)
        shown["share of the total from here up"] = (lifts * table["weight"])[::-1].cumsum()[::-1].map("{:.0%}".format)
    document.charts("calibration", "Calibration and lift", charts)
    document.table(pd.DataFrame(shown))


def _rivals(document: Document, evidence: Evidence) -> None:
    own, *others = evidence.rivals
    document.heading("Rivals")
    document.text(
        "Each had the same training rows and its default settings. A ratio under 1 favours the reported model."
        + evidence.about_accuracy
    )
    rows = [
        {"model": rival.name}
        | {name.removeprefix("test_"): number(value) for name, value in rival.figures.items() if _is_listed(name)}
        | ({"pct_violation": percentage(rival.figures["pct_violation"])} if "pct_violation" in rival.figures else {})
        | {
            f"loss of {own.name} over its own": f"{ratio}: {verdict_on(rival.ratio)}"
            if rival in others and ratio
            else ""
        }
        for rival in evidence.rivals
        for ratio in [rival.ratio.shown(".3f")]
    ]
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
    if len(evidence.audit) and len(probed := evidence.audit[evidence.audit["measure"].isna()]):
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
    own = evidence.rivals[0]
    for rival in (rival for rival in evidence.rivals if rival.name == evidence.unbound and rival.ratio.value > 0):
        changes = [
            f"{name} {number(own.figures[key])} against {number(rival.figures[key])}"
            for name in ("auc", "accuracy", "r2", "d2")
            if (key := f"test_{name}") in own.figures
        ]
        document.text(
            f"The cost: the held-out loss is {rival.ratio.shown('.3f')} times that of {rival.name}, "
            f"with {listed(changes)}."
        )
    if evidence.groups:
        fairness.add_groups(document, *evidence.groups)
    elif evidence.why_no_groups:
        document.text(evidence.why_no_groups)


def _drift(document: Document, evidence: Evidence) -> None:
    document.heading("Drift")
    answers, features = evidence.drift[:2], evidence.drift[2:].sort_values("PSI", ascending=False, kind="stable")
    document.text(
        "Between the scored training rows and the held-out ones, each counted once. Two random samples of these sizes "
        "exceed the last column one time in twenty."
        + f" These are the {_MOST_LISTED} features that moved most."
        * (len(features) > _MOST_LISTED)
    )
    shown = pd.concat([answers, features[:_MOST_LISTED]])
    document.table(shown.map(lambda cell: f"{cell:.4f}" if isinstance(cell, float) else cell))


def _closing(document: Document, evidence: Evidence) -> None:
    document.heading("Repeating it")
    document.points(evidence.provenance.items())
    document.heading("Sign-off")
    document.points((what, "_" * 28) for what in ("Decision", "Conditions", "Name and role", "Date and signature"))
