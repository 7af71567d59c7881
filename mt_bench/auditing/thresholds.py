"""The probability from which an audit takes a classifier to predict the second of its two classes."""

from numbers import Real
from typing import Any


def threshold_of(model: Any, given: float | None = None) -> float | None:
    """The one that is `given`, or else the model's own. None stands for the likeliest class."""
    if given is not None:
        return given
    carried = getattr(model, "threshold", None)
    # Another library's attribute of this name may hold a word, such as scikit-learn's "auto".
    return float(carried) if isinstance(carried, Real) and len(getattr(model, "classes_", ())) == 2 else None
