"""One row of reports/speed.csv."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    case: str
    seconds: float
    baseline: str
    baseline_seconds: float
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.baseline_seconds / self.seconds
