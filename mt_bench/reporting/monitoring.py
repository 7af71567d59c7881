"""The page of `monitor`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mt_bench._utils.words import listed, percentage
from mt_bench.bench.monitoring import SCORE, Change, Shift
from mt_bench.models.bins import bin_labels
from mt_bench.reporting import fairness
from mt_bench.reporting.charts import Axis, Chart, Series
from mt_bench.reporting.document import Document
from mt_bench.reporting.glossary import add_glossary
from mt_bench.reporting.tables import shown_estimate

NOTABLE_PSI = 0.1
_MOST_DRAWN = 25
_MOST_IN_DETAIL = 6


@dataclass(frozen=True)
class NewCategories:
    """Those of one column that the model does not know. `examples` are the commonest."""

    column: str
    n_rows: int
    examples: Sequence[str]


@dataclass(frozen=True)
class Monitored:
    """What a later file showed. The first of `shifts` is the score's."""

    title: str
    about: Mapping[str, str]
    n_rows: int
    shifts: Sequence[Shift]
    max_psi: float
    new_categories: Sequence[NewCategories]
    changes: Sequence[Change]
    notes: Sequence[str]

    @property
    def alarms(self) -> list[str]:
        """A sentence for each change that is both large and beyond chance."""
        moved = [shift for shift in self.by_size if shift.exceeds(self.max_psi)]
        sentences = [f"{_subject(shift)} has moved: its stability index is {shift.psi:.2f}." for shift in moved]
        for change in self.changes:
            if change.is_alarm:
                subject = f"For {change.group}, {change.name}" if change.group else change.name
                sentences.append(
                    f"{subject[0].upper()}{subject[1:]} is now {shown_estimate(change.later)}, "
                    f"and was {shown_estimate(change.earlier)}."
                )
        return sentences

    @property
    def by_size(self) -> list[Shift]:
        return sorted(self.shifts, key=lambda shift: -shift.psi)

    @property
    def outcome(self) -> str:
        n_alarms = len(self.alarms)
        if not n_alarms:
            return "No change is both large and beyond chance."
        return f"{n_alarms} change{' is' if n_alarms == 1 else 's are'} both large and beyond chance."

    def shifts_table(self) -> pd.DataFrame:
        """The score, and then the columns from the one that moved most."""
        shifts = [self.shifts[0], *(shift for shift in self.by_size if shift is not self.shifts[0])]
        lines = [(shift.name, self._verdict(shift), f"{shift.psi:.3f}", f"{shift.by_chance:.3f}") for shift in shifts]
        return pd.DataFrame(lines, columns=["column", "verdict", "PSI", "by chance"])

    def _verdict(self, shift: Shift) -> str:
        if shift.exceeds(self.max_psi):
            return "moved"
        if shift.exceeds(NOTABLE_PSI):
            return "moved a little"
        return "too few rows to tell" if shift.psi > self.max_psi else "stable"

    def changes_table(self, *, of_groups: bool) -> pd.DataFrame:
        lines = [
            {
                "figure": f"{change.group}: {change.name}" if of_groups else change.name,
                "verdict": _verdict_on(change),
                "at the fit": shown_estimate(change.earlier),
                "now": shown_estimate(change.later),
            }
            for change in self.changes
            if bool(change.group) == of_groups
        ]
        return pd.DataFrame(lines)

    def new_categories_in_words(self) -> list[str]:
        return [
            f"{new.column!r} has categories that the model does not know in {new.n_rows:,} row(s), or "
            f"{percentage(new.n_rows / self.n_rows)}: {listed(map(repr, new.examples), 6)}. They count as missing."
            for new in self.new_categories
        ]


def _subject(shift: Shift) -> str:
    return "The score" if shift.name == SCORE else repr(shift.name)


def _verdict_on(change: Change) -> str:
    if change.is_large is None:
        return "only shown"
    if change.is_beyond_chance:
        return "worse" if change.is_large else "a little worse"
    return "within the noise" if change.is_large else "holds"


def write_page(monitored: Monitored, path: Path) -> None:
    document = Document(monitored.title)
    document.verdict(monitored.outcome, is_alarm=bool(monitored.alarms))
    if monitored.alarms:
        document.points((f"Change {number}", alarm) for number, alarm in enumerate(monitored.alarms, 1))
    document.heading("What was compared")
    document.points(monitored.about.items())
    for note in monitored.notes:
        document.text(note)
    _add_stability(document, monitored)
    document.heading("New categories")
    for sentence in monitored.new_categories_in_words() or ["There are none."]:
        document.text(sentence)
    for heading, of_groups in (("Discrimination and calibration", False), ("Fairness", True)):
        table = monitored.changes_table(of_groups=of_groups)
        if len(table):
            document.heading(heading)
            document.text(f"Against the rows that the fit held out. {fairness.BRACKETS}")
            document.table(table)
    add_glossary(document)
    document.write_page(path)


def _add_stability(document: Document, monitored: Monitored) -> None:
    document.heading("Stability")
    document.text(
        f"A column has moved if its PSI is above {monitored.max_psi:g}, and above what chance can do. In a table that "
        "has not changed, any column at all exceeds that line one time in twenty."
    )
    largest = monitored.by_size[:_MOST_DRAWN]
    bars = Series("PSI", [shift.psi for shift in largest], [shift.name for shift in largest], "bars", in_legend=False)
    document.charts("stability", "Stability", [Chart("The largest shifts", Axis("PSI"), Axis("", "names"), [bars])])
    document.table(monitored.shifts_table())
    limit = min(NOTABLE_PSI, monitored.max_psi)
    for shift in [shift for shift in monitored.by_size if shift.exceeds(limit)][:_MOST_IN_DETAIL]:
        earlier = shift.earlier
        shares = pd.DataFrame(
            {"at the fit": earlier.counts / earlier.counts.sum(), "now": shift.counts / shift.counts.sum()}
        )
        shown = shares.map(percentage)
        shown.insert(0, f"bin of {shift.name}", bin_labels(earlier.bins, earlier.column))
        document.table(shown[shares.any(axis=1)])
