"""How an estimator declares its options: as fields, each described once."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

from mt_bench._utils.docstrings import complete_docstring
from mt_bench.estimators.table import TableEstimator

Estimator = TypeVar("Estimator", bound=TableEstimator)

_SHARED = """
Parameters
----------
constraints : list of Constraint, optional
    What the model must obey, from `mt_bench.constraints`. `support_of` says which of them this method guarantees.
objective : str, optional
    The loss. The default is squared error for a number, and the log loss for classes. "poisson", "gamma" and "tweedie"
    are for counts and amounts, with a log link. "quantile" and "ordinal" are for the methods that take `quantiles`.
tweedie_power : float, optional
    From 1 to 2, for the objective "tweedie". The default is 1.5.
quantiles : float or list of float, optional
    The levels of the objective "quantile", in rising order. The default is 0.1, 0.5 and 0.9.
n_threads : int, optional
    How many cores to train on. The default is all, or one in a worker process. It changes no result.
random_state : int, optional
    The seed. With one, a fit can be repeated exactly.
"""


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator_dataclass(kind: type[Estimator]) -> type[Estimator]:
    """Give an estimator class a constructor that stores its fields as keywords, as scikit-learn expects.

    Its docstring gets the parameters and attributes that its base classes describe, and the shared ones above.
    """
    dataclass(kw_only=True, repr=False, eq=False)(kind)
    inherited = [base.__doc__ for base in kind.__mro__[1:] if issubclass(base, TableEstimator)]
    complete_docstring(kind, [*inherited, _SHARED])
    return kind
