"""What the constraints cost: a method's loss over that of the same learner without them."""

import pandas as pd

from mt_bench._utils.words import listed
from mt_bench.reporting.latex import Table
from mt_bench.reporting.ranking import Ranking

# Each method, and the baseline that has its learner. Our other networks differ from mlp in more than the constraints.
_BASELINES = {"lightgbm": "lightgbm-unconstrained", "mt": "mlp", "sbr": "mlp"}


def cost_table(ranking: Ranking) -> pd.DataFrame:
    """A column for each pair that was run. Its lines are the tasks, and then figures for all of them."""
    columns = {
        f"{method} over {baseline}": _costs(ranking, method, baseline)
        for method, baseline in _BASELINES.items()
        if method in ranking.losses and baseline in ranking.losses
    }
    lines = [*ranking.losses.index, "geometric mean", "clear costs, gains", "with violations"]
    return pd.DataFrame({"task": lines, **columns}) if columns else pd.DataFrame()


def _costs(ranking: Ranking, method: str, baseline: str) -> list[str]:
    verdicts = [comparison.loss_verdict(method, baseline) for comparison in ranking.comparisons]
    return [
        *(comparison.ratio(method, baseline).shown(".3f") for comparison in ranking.comparisons),
        ranking.loss_ratio(method, [baseline]).shown(".3f"),
        f"{verdicts.count('behind')}, {verdicts.count('ahead')}",
        " against ".join(ranking.with_violations(name) or "no audit" for name in (method, baseline)),
    ]


def captioned_costs(ranking: Ranking) -> Table:
    table = cost_table(ranking)
    caption = (
        "Each figure is a method's test loss over that of the same learner without the constraints. Above 1 they cost "
        "accuracy, and below 1 they help. A task's 95% interval is from a paired bootstrap over its test rows, and a "
        "cost or a gain is clear where that interval leaves out 1. The mean's interval is from resampling the tasks."
    )
    networks = [method for method in _BASELINES if f"{method} over mlp" in table]
    if networks:
        caption += (
            f" The network of {listed(networks)} has the layers of mlp, but is trained on a schedule of its own, and "
            "only towards the constraints. So such a ratio compares two ways to train, and buys no guarantee."
        )
    return Table("constraint-cost", caption, table)
