"""Adding to an audit what a report's curves show. They visit other points than the probes, and may fall further."""

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing import verdicts
from mt_bench.auditing.probes.checks import check
from mt_bench.auditing.probes.witness import Witness
from mt_bench.auditing.responses import Response
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import ShapeConstraint
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.constraints.stencil import chain
from mt_bench.schema.columns import Schema


def with_response_falls(table: pd.DataFrame, target: AuditTarget, responses: list[Response]) -> pd.DataFrame:
    """An audit, with any larger violation of a direction that one of the target's `responses` holds."""
    by_feature = {response.feature: response for response in responses}
    for constraint in target.constraints:
        if isinstance(constraint, Monotonic):
            response = by_feature.get(target.schema[constraint.feature].name)
            if response:
                table = _with_fall(table, target, constraint, response.anchors, response.grid, response.curves)
    return table


def with_worst_falls(
    table: pd.DataFrame, target: AuditTarget, constraint: ShapeConstraint, worst_curves: pd.DataFrame
) -> pd.DataFrame:
    """As `with_response_falls`, for the curves through a constraint's worst rows."""
    constraint = constraint.resolve(target.schema)
    if not isinstance(constraint, Monotonic):
        return table
    column = target.schema[constraint.feature]
    grid = np.unique(Schema((column,)).to_rows(pd.DataFrame({column.name: worst_curves["value"]})))
    anchors = np.unique(worst_curves["row"])
    position = target.schema.position(constraint.feature)
    curves = target.responses(anchors, {position: np.tile(grid, (len(anchors), 1))})
    return _with_fall(table, target, constraint, anchors, grid, curves)


def _with_fall(
    table: pd.DataFrame, target: AuditTarget, constraint: Monotonic, anchors: Array, grid: Array, curves: Array
) -> pd.DataFrame:
    """`curves` has the prediction for each of the `anchors` at each value of the ascending `grid`."""
    is_its_line = table["constraint"] == str(constraint)
    if target.has_separate_outputs:
        is_its_line &= table["output"] == verdicts.separate_output(target)
    low, high = constraint.domain
    applies = (grid >= low) & (grid <= high)
    if applies.sum() < 2 or (table["verdict"][is_its_line] == verdicts.PROVED).all():
        return table

    rising = constraint.sign * curves[:, applies]
    steepest = (np.maximum.accumulate(rising, axis=1) - rising).max(axis=1).argmax()
    along = grid[None, applies]
    position = target.schema.position(constraint.feature)
    stencil = chain({position: along}, along, np.array([-1]), "every", constraint.sign)
    predictions = target.predictions(target.table)
    witness = Witness.worst_of(target, check(target, constraint, anchors[[steepest]], stencil, predictions))
    if witness is None:
        return table

    table = table.copy()
    for line, so_far in table[is_its_line].iterrows():
        if so_far["verdict"] != verdicts.REFUTED or witness.size > so_far["max_violation"]:
            for name, value in verdicts.refuted_by(witness, constraint, target, so_far["max_violation"]).items():
                table.at[line, name] = value
    return table
