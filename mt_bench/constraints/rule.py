"""A constraint of the user's own, written in CVXPY."""

import pickle
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from mt_bench.constraints.base import Constraint
from mt_bench.errors import InputError
from mt_bench.schema.columns import Feature, Schema

RULE_TOLERANCE = 0.01  # the relative violation up to which a model counts as meeting a rule
MEASURE_PREFIX = "rule_"
_LONGEST_NAME = 100


@dataclass(frozen=True, repr=False)
class Rule(Constraint):
    """A convex condition of your own on the predictions for all training rows, written in CVXPY.

    Only Moving Targets takes it, with any learner, for a number or for two classes. It binds the training rows, and
    no new ones. A model that misses it there by more than 1% warns. An audit measures it on the audited rows.

    Parameters
    ----------
    name : str
        What messages, reports and model files call it.
    function : callable or None
        `function(p, X)` returns a list of CVXPY constraints, written with `<=`, `>=` or `==`. `p` is a CVXPY vector
        of the rows' predictions in the labels' units, times any exposure, or of the positive class's probabilities.
        `X` is the table as it was given, with any `protected=` columns, and without the rows of weight 0.
        A model file holds no code, so a loaded model's rule has None here.

    Examples
    --------
    The predictions must add up to 90, where the labels add up to 60.

    >>> import pandas as pd
    >>> from mt_bench import MovingTargetsRegressor
    >>> from mt_bench.constraints import Rule
    >>> X, y = pd.DataFrame({"size": [1.0, 2.0, 3.0]}), [10.0, 20.0, 30.0]
    >>> total = Rule("total", lambda p, X: [p.sum() == 90])
    >>> model = MovingTargetsRegressor("linear", constraints=[total]).fit(X, y)
    >>> model.predict(X).round(2).tolist()
    [20.0, 30.0, 40.0]
    """

    name: str
    function: Callable[[Any, Any], Any] | None

    def __post_init__(self) -> None:
        is_text = isinstance(self.name, str) and self.name.isprintable()
        if not is_text or not 0 < len(self.name.strip()) <= _LONGEST_NAME:
            raise InputError(
                f"A Rule's name must be one line of 1 to {_LONGEST_NAME} characters, not {self.name!r}. "
                'Write Rule("cap", lambda p, X: [p <= 100]).'
            )
        if self.function is not None and not callable(self.function):
            raise InputError(
                f"{self} needs a function of p and X, not a {type(self.function).__name__}. "
                f"Write Rule({self.name!r}, lambda p, X: [p <= 100])."
            )

    @property
    def features(self) -> tuple[Feature, ...]:
        """Empty, since only the function knows which columns it reads."""
        return ()

    @property
    def measure_name(self) -> str:
        """The name under which its relative violation is reported, in the characters that MLflow allows."""
        return MEASURE_PREFIX + "_".join(re.findall(r"\w+", self.name))

    @classmethod
    def require_compatible(cls, constraints: Sequence[Constraint], schema: Schema) -> None:
        require_distinct_names(constraints)

    def __str__(self) -> str:
        return f"Rule({self.name})"

    def __repr__(self) -> str:
        if self.function is None:
            return f"Rule({self.name!r}, None)"
        # Without the function's address, so that a rule reads the same in every process.
        function_name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"Rule({self.name!r}, {function_name})"

    def __hash__(self) -> int:
        return hash(self.name)  # a callable object need not have a hash

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it is frozen, and scikit-learn's `clone` should not copy the tables that a function holds

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # the standard pickle cannot hold a lambda

        return {**vars(self), "function": cloudpickle.dumps(self.function)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, function=pickle.loads(state["function"]))


def require_distinct_names(constraints: Sequence[Constraint]) -> None:
    rules = [constraint for constraint in constraints if isinstance(constraint, Rule)]
    counts = Counter(rule.measure_name for rule in rules)
    for rule in rules:
        if counts[rule.measure_name] > 1:
            raise InputError(
                f"{rule} and another rule would both be reported as {rule.measure_name}. Give each a name of its own."
            )
