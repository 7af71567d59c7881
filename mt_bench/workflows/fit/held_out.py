"""How one model does on the held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.resampling import Estimate
from mt_bench.auditing.violations import summarise
from mt_bench.bench.evaluation import FoldEvaluator, SampleSizes
from mt_bench.bench.judging import Judged
from mt_bench.methods.blend import BlendClassifier, BlendRegressor

HELD_OUT = SampleSizes(scored=100_000, probed=1_000)  # so that checking stays cheap beside training
_FEWEST_COMPARED = 20  # held-out rows, under which a bootstrap says little


@dataclass(frozen=True)
class HeldOutResult:
    """One model's scores and audit on the held-out rows."""

    name: str
    judged: Judged
    audit: pd.DataFrame

    @classmethod
    def of(cls, name: str, model: Any, evaluator: FoldEvaluator, *, decide: bool = False) -> "HeldOutResult":
        """With `decide`, the audit also tries to prove each constraint."""
        judged = Judged.of(model, evaluator.rows_to_score("test", HELD_OUT))
        audit = evaluator.audit(model, "test", HELD_OUT, decide=decide)
        return cls(name, judged, audit)

    @property
    def model(self) -> Any:
        return self.judged.model

    @property
    def loss(self) -> float:
        """The weighted mean of the rows' losses."""
        return float(self.judged.losses.sum() / self.judged.weights.sum())

    @property
    def has_time_budget(self) -> bool:
        return bool(member_records(self.model)) and self.model.time_budget is not None

    @property
    def was_cut_short(self) -> bool:
        return any(record["cut_short"] for record in member_records(self.model))

    @property
    def figures(self) -> dict[str, float]:
        figures = {f"test_{name}": value for name, value in self.judged.scores.items()}
        if not self.audit.empty:
            figures |= summarise(self.audit.drop(columns="verdict", errors="ignore"))
        return figures

    def loss_over(self, other: "HeldOutResult") -> Estimate:
        """The ratio of the two losses, or NaN where it would mean little."""
        losses = self.judged.losses
        other_losses = other.judged.losses
        if len(losses) < _FEWEST_COMPARED or not 0 < other_losses.sum() < np.inf:
            return Estimate(np.nan)
        return self.judged.resampled.ratio(losses, other_losses)


def member_records(estimator: Any) -> list[dict[str, Any]]:
    """Those of a fitted blend. Any other estimator has none."""
    return estimator.member_records_ if isinstance(estimator, BlendRegressor | BlendClassifier) else []
