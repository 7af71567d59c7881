"""The blend's options and members."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils import listener
from mt_bench.errors import InputError, UnsupportedError, require_choice, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.folds import FoldEstimator
from mt_bench.estimators.method import Parameters
from mt_bench.estimators.nesting import FoldByFold, name_of, nested_estimator
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import FAIR_SHAPE_GUARANTEES
from mt_bench.estimators.table import Report
from mt_bench.methods.blend.compiling import load_kernels
from mt_bench.objectives.choice import FURTHER_OBJECTIVES
from mt_bench.training.budget import ComputeBudget, check_threads
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldLearner
from mt_bench.training.wrappers.blending import Blend

_TREES = ("symmetric-trees", "lightgbm")  # the first that can do the job is a default member
_NETWORK = "monotone-net"
_FEW_ROWS = 2000

Member = tuple[str, ConstrainedEstimator]


@estimator_dataclass
class _Blend(FoldEstimator):
    """The options and the members of a blend. The mixing is in `training.wrappers.blending`.

    Parameters
    ----------
    members : list, optional
        Names of methods, or our estimators with options of their own. Each must guarantee every constraint, and none
        may be a blend. The blend's constraints, folds, seed and threads take the place of theirs. The default is
        "symmetric-trees" and "monotone-net". For more than two classes with no order, "lightgbm" takes the place of
        the symmetric trees.
    time_budget : float, optional
        Seconds after which training stops with what it has. Each member gets an even share of what is left. Only with
        a budget does the result depend on the machine.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    members_ : DataFrame
        Each member's loss on the rows that it did not train on, its weight, its seconds, and whether the time budget
        cut it short.
    member_records_ : list of dict
        The same, as a model file holds it.
    estimators_ : dict
        The fitted members by name. A model file leaves them out.
    """

    support = FAIR_SHAPE_GUARANTEES
    objectives = FURTHER_OBJECTIVES
    shrinks_rare_states = True
    _unsaved = ("estimators_",)

    members: Sequence[Any] | None = None
    time_budget: float | None = None
    verbose: bool = False
    objective: str | None = None
    tweedie_power: float | None = None
    quantiles: float | Sequence[float] | None = None
    n_threads: int | None = None

    @property
    def members_(self) -> pd.DataFrame:
        return pd.DataFrame(self.member_records_)

    def _budget(self) -> ComputeBudget:
        return ComputeBudget.of(self.n_threads, self.time_budget)

    def _check(self, data: TrainingData) -> None:
        if self.time_budget is not None:
            require_number("time_budget", self.time_budget, 0, above=True)
        require_choice("verbose", self.verbose, (False, True))
        check_threads(self.n_threads)
        super()._check(data)
        self._members(data)

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        if self.members is None:
            load_kernels(listener.current(verbose=self.verbose), self._budget().n_threads)
        members = self._members(data.labelled())
        blend = Blend([(name, _as_fold_learner(member, rng)) for name, member in members], self.verbose)
        _, first_member = members[0]
        self.member_records_ = blend.records
        self._fit_wrapped(blend, _as_fold_learner(first_member), data, rng, report)

        self.estimators_ = {}
        for (name, member), fitted in zip(members, blend.member_fits, strict=False):  # a budget may leave some out
            member.model_ = fitted.fit.model
            member.objective_ = fitted.fit.objective
            self.estimators_[name] = member

    def _members(self, data: TrainingData) -> list[Member]:
        if self.members is None:
            return self._default_members(data)
        if not isinstance(self.members, list | tuple) or not self.members:
            raise InputError(f"members must be a list such as [lightgbm, monotone-net], not {self.members!r}.")
        return [self._member(given, data) for given in self.members]

    def _default_members(self, data: TrainingData) -> list[Member]:
        """The network takes all that the blend does. Trees are left out where they refuse."""
        network = self._member(_NETWORK, data)
        for name in _TREES:
            with suppress(UnsupportedError):
                return [self._member(name, data), network]
        return [network]

    def _member(self, given: Any, data: TrainingData) -> Member:
        name = name_of(given)
        member = nested_estimator(self, given, data, "member", **_member_options(name, len(data)))
        if isinstance(member, _Blend):
            raise InputError("A blend cannot be a member of a blend. List its members in its place.")
        for shape in self._shapes:
            if member.support_of(shape) != "guaranteed":
                raise UnsupportedError(f"The member {name} does not guarantee {shape}. Leave it out.")
        return name, member


def _as_fold_learner(member: ConstrainedEstimator, rng: np.random.Generator | None = None) -> FoldLearner:
    return member if isinstance(member, FoldEstimator) else FoldByFold(member, rng)


def _member_options(name: str, n_rows: int) -> Parameters:
    if name == "lightgbm":  # on a large table it is the slowest member by far, so it takes fewer and longer steps
        speed_up = max(n_rows / 20_000, 1) ** 0.3
        return {"learning_rate": min(0.05 * speed_up, 0.3), "max_trees": round(1500 / speed_up)}
    if name == "monotone-net":  # beside the trees, a mix of recipes gains too little for its time in prediction
        return {"recipes": ["compact", "stiff"] if n_rows < _FEW_ROWS else ["compact"], "keep": "best"}
    if name == "umnn":  # the folds already give it several networks to average
        return {"n_networks": 1}
    return {}


@estimator_dataclass
class BlendRegressor(Regressor, _Blend):
    """A weighted mean of models that each guarantee the constraints, and so a model that does.

    All members train on the same inner folds, and the rows that those hold out choose the weights.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import BlendRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 9, 200)[:, None]
    >>> model = BlendRegressor(constraints=[Increasing(0)], random_state=0).fit(X, np.sqrt(X[:, 0]))
    >>> model.predict([[1.0], [4.0]]).round(1).tolist(), model.members_["member"].tolist()
    ([1.0, 2.0], ['symmetric-trees', 'monotone-net'])
    """


@estimator_dataclass
class BlendClassifier(Classifier, _Blend):
    """A weighted mean of the log-odds of classifiers that each guarantee the constraints, and so one that does.

    All members train on the same inner folds, and the rows that those hold out choose the weights.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import BlendClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 10, 200)[:, None]
    >>> model = BlendClassifier(constraints=[Increasing(0)], n_folds=2, random_state=0).fit(X, X[:, 0] > 6)
    >>> model.predict([[5.0], [7.0]]).tolist()
    [False, True]
    """
