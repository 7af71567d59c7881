"""What a method may claim about a kind of constraint."""

from collections.abc import Mapping
from typing import Literal

from mt_bench.constraints import Constraint

Support = Literal["guaranteed", "encouraged", "unsupported"]
SupportTable = Mapping[type[Constraint], Support]

_BOOKKEEPING = {"_abc_impl"}


def look_up(table: SupportTable, kind: type[Constraint]) -> Support:
    """The entry for `kind`, or for its nearest base.

    A guarantee is built for what that base asks. Someone else's subclass may ask for more, so it inherits the
    guarantee only if it adds nothing but a name.
    """
    base = next((base for base in kind.__mro__ if base in table), None)
    if base is None:
        return "unsupported"
    added = [cls for cls in kind.__mro__ if cls not in base.__mro__ and not cls.__module__.startswith("mt_bench.")]
    return "unsupported" if table[base] == "guaranteed" and any(map(_has_behaviour, added)) else table[base]


def _has_behaviour(cls: type) -> bool:
    own = vars(cls).keys() - _BOOKKEEPING
    return "__post_init__" in own or any(not name.startswith("__") for name in own)
