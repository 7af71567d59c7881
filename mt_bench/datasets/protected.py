"""What the fairness constraints of a user's table ask of its protected columns and its classes."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from mt_bench.constraints import DIDI, Constraint, EqualOpportunity, GeDI
from mt_bench.constraints.checks import favouring
from mt_bench.constraints.fairness import MAX_NUMBERS
from mt_bench.errors import InputError
from mt_bench.objectives.decision import class_position
from mt_bench.tables.cells import CellReader
from mt_bench.tables.header import find_column
from mt_bench.tables.inference import is_code


def read_protected(
    reader: CellReader, name: str, constraints: Sequence[Constraint], categorical: Collection[str] = ()
) -> pd.Series:
    """A column that the model does not see. It is text, unless GeDI needs its numbers or DIDI must refuse them."""
    naming = [each for each in constraints if find_column(name, list(map(str, each.features)))]
    content = reader.content(name)
    text = reader.values(name, "text")
    if name in categorical or content == "text":
        return text
    if any(isinstance(constraint, GeDI) for constraint in naming):
        return reader.values(name, content)
    has_didi = any(isinstance(constraint, DIDI) for constraint in naming)
    if has_didi and text.nunique() > MAX_NUMBERS and not is_code(reader, name):
        return reader.values(name, content)
    return text


def with_favourable_class(constraints: Sequence[Constraint], classes: list[Any], favourable: Any) -> list[Constraint]:
    """So that every model is measured among the same rows. The class is never guessed."""
    if favourable is not None:
        return favouring(constraints, class_position(classes, favourable, "favourable"))
    for constraint in constraints:
        if isinstance(constraint, EqualOpportunity) and constraint.among is None and len(classes) == 2:
            raise InputError(
                f"{constraint} is about the class that a person hopes for. "
                f"Give --favourable one of: {', '.join(map(str, classes))}."
            )
    return list(constraints)
