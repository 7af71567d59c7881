"""The tables by which a model is put to use: a classifier's cut-offs, and a rate's actual over expected by factor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.words import number
from mt_bench.auditing.decisions import Decisions
from mt_bench.auditing.drift import bins_apart
from mt_bench.bench.evaluation import Part
from mt_bench.bench.judging import Judged
from mt_bench.datasets.table_task import UserTable
from mt_bench.models.bins import bin_labels
from mt_bench.schema.edges import round_edges

_MOST_FACTORS = 15
_MOST_CATEGORIES = 12
_SHARES = np.arange(1, 8) / 8  # of the rows, at which a number is cut


def cut_off_table(
    table: UserTable, judged: Judged, held_out: Part, protected: Sequence[str]
) -> tuple[pd.DataFrame, str] | None:
    """For two classes, with what its figures mean."""
    if not table.has_numbered_classes:
        return None
    negative, positive = table.target.classes
    positive_is_good = table.favourable == positive
    chances, is_positive = judged.expected_and_actual
    groups = held_out.table.loc[held_out.y.notna().to_numpy(), list(protected) if table.favourable is not None else []]
    decisions = Decisions(chances, is_positive == 1, judged.weights, judged.resampled, groups, positive_is_good)
    lines = []
    for cut_off in decisions.cut_offs(table.threshold):
        line = {
            "cut-off": f"{cut_off.threshold:.15g}" + (" (the model's)" if cut_off.is_own else ""),
            "acceptance rate": _share(cut_off.acceptance_rate),
            "bad rate": cut_off.bad_rate.shown(".1%"),
            "share of bads refused": _share(cut_off.share_of_bads_refused),
        }
        for name, ratio in cut_off.impact_ratios.items():
            line[f"adverse-impact ratio by {name}"] = _two_places(ratio)
            line[f"equal-opportunity gap by {name}"] = _two_places(cut_off.opportunity_gaps[name])
        lines.append(line)

    bad = negative if positive_is_good else positive
    text = (
        f"A held-out row is accepted if its probability of {positive!r} "
        f"{'reaches' if positive_is_good else 'is under'} "
        f"the cut-off, which --threshold sets. The bad rate is the share of {bad!r} among the accepted rows."
    )
    if table.favourable is None:
        text += f" No class was named as --favourable, so this table takes {bad!r} for the bad one."
    if len(groups.columns):
        text += (
            " The adverse-impact ratio is the lowest group's acceptance rate over the highest. The equal-opportunity "
            "gap is the widest difference in that rate among the good rows. A group needs 30 such rows to count."
        )
    return pd.DataFrame(lines), text


def _share(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.1%}"


def _two_places(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.2f}"


def factor_table(
    model: Any, judged: Judged, held_out: Part, by_importance: Sequence[Any]
) -> tuple[pd.DataFrame, str] | None:
    """Under a log link, with what its figures mean."""
    if not model.objective_.has_log_link:
        return None
    rows = held_out.take(np.flatnonzero(held_out.y.notna()))
    exposures = rows.weighing.get("exposure")
    expected, actual = judged.expected_and_actual
    weights = judged.weights
    factors = [name for name in by_importance if name in model.schema_.names][:_MOST_FACTORS]
    all_values = model.schema_.to_rows(rows.X)
    lines = []
    for name in factors:
        column = model.schema_[name]
        values = all_values[:, model.schema_.position(name)]
        edges = round_edges(values[~column.is_off_scale(values)], _SHARES, len(values) // 20 + 1, whole=column.whole)
        bins = bins_apart(column, edges, _MOST_CATEGORIES)
        filled, of_rows = np.unique(bins.of_values(column, values), return_inverse=True)
        ratios = judged.resampled.ratio_in_bins(actual * weights, expected * weights, of_rows, judged.one_event)
        for place, label in enumerate(np.take(bin_labels(bins, column), filled)):
            is_in_bin = of_rows == place
            line = {"factor": f"{name}: {label}", "rows": f"{is_in_bin.sum():,}"}
            if exposures is not None:
                line["exposure"] = f"{exposures[is_in_bin].sum():,.0f}"
            mean_weights = weights[is_in_bin] + 1e-300
            line["actual"] = number(np.average(actual[is_in_bin], weights=mean_weights), 3)
            line["expected"] = number(np.average(expected[is_in_bin], weights=mean_weights), 3)
            ratio = ratios[place]
            line["actual over expected"] = ratio.shown(".2f") + (" *" if ratio.low > 1 or ratio.high < 1 else "")
            lines.append(line)
    text = (
        "The held-out rows' rates, by each factor. "
        "A star marks an interval that leaves out 1, as one in twenty does by chance."
    )
    if len(factors) < len(model.schema_.names):
        text += f" These are the {len(factors)} most important factors."
    return pd.DataFrame(lines), text
