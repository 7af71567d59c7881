"""Networks and boosters on shared inner folds, mixed with weights that are chosen out of fold."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from mt_bench._utils import listener
from mt_bench._utils.arrays import Array
from mt_bench.constraints import DIDI, Concave, Convex, Edgeworth, RangeDominance, Trapezoid
from mt_bench.constraints.checks import as_constraints, shape_constraints
from mt_bench.errors import InputError, UnsupportedError, require_choice, require_number
from mt_bench.estimators.base import Classifier, ConstrainedEstimator, Regressor, Report
from mt_bench.estimators.folds import MONOTONE_GUARANTEES, Bagged, Threaded
from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.nesting import for_unfilled_rows, name_of, part_for
from mt_bench.estimators.registry import find_method
from mt_bench.estimators.space import Dimension
from mt_bench.estimators.support import SupportTable, look_up
from mt_bench.models.base import Encoded, Model, Weighted
from mt_bench.objectives import Quantiles
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OutOfFoldFit
from mt_bench.training.mixing import mix_weights, mixed

# By default, the members are those of the first group in which any can guarantee all the constraints.
_FOR_DIRECTIONS, _FOR_SHAPES = ("symmetric-trees", "monotone-net", "lightgbm"), ("lattice", "umnn")
_GUARANTEED: tuple[Any, ...] = (*MONOTONE_GUARANTEES, Concave, Convex, RangeDominance, Edgeworth, Trapezoid)


class _Member(NamedTuple):
    name: str
    model: Model  # of the lesson's inputs, or else of rows
    takes_inputs: bool
    scores: Array
    seconds: float
    was_cut_short: bool


class _OutOfTimeError(Exception):
    pass


@dataclass(kw_only=True, repr=False, eq=False)
class _Blend(Threaded):
    support: ClassVar[SupportTable] = {**dict.fromkeys(_GUARANTEED, "guaranteed"), DIDI: "encouraged"}

    _unsaved = ("estimators_",)

    members: Sequence[Any] | None = None
    time_budget: float | None = None
    verbose: bool = False

    @property
    def learns_states(self) -> bool:  # type: ignore[override]
        """The members for other shapes fill gaps and codes."""
        shapes = shape_constraints(as_constraints(self.constraints))
        return all(look_up(MONOTONE_GUARANTEES, type(constraint)) == "guaranteed" for constraint in shapes)

    def _check(self, data: TrainingData) -> None:
        if self.time_budget is not None:
            require_number("time_budget", self.time_budget, 0, above=True)
        require_choice("verbose", self.verbose, (False, True))
        super()._check(data)
        self._parts(data)

    def _parts(self, data: TrainingData) -> list[tuple[str, ConstrainedEstimator]]:
        if self.members is not None:
            if not isinstance(self.members, list | tuple) or not self.members:
                raise InputError(f"members must be a list such as [lightgbm, monotone-net], not {self.members!r}.")
            return [(name_of(given), self._part(given, data)) for given in self.members]
        refusals = []
        for group in (_FOR_DIRECTIONS, _FOR_SHAPES):
            parts = []
            for name in group:
                try:
                    parts.append((name, self._part(name, data)))
                except UnsupportedError as error:
                    refusals.append(f"{name}: {error}")
            if parts:
                return parts
        raise UnsupportedError(f"No member of a blend can guarantee all these constraints. {' '.join(refusals[-2:])}")

    def _part(self, given: Any, data: TrainingData) -> ConstrainedEstimator:
        part = part_for(self, given, data, "member", **_member_options(name_of(given), len(data)))
        if isinstance(part, _Blend):
            raise InputError("A blend cannot be a member of a blend. List its members in its place.")
        for constraint in shape_constraints(self.constraints_):
            if part.support_of(constraint) != "guaranteed":
                raise UnsupportedError(f"The member {name_of(given)} does not guarantee {constraint}. Leave it out.")
        return part

    def _effort(self) -> ComputeBudget:
        return replace(super()._effort(), deadline=time.monotonic() + (self.time_budget or math.inf))

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        self.member_records_: list[dict[str, Any]] = []
        super()._fit(data, rng, report)

    def _pilot(self, lesson: FoldProblem) -> OutOfFoldFit:
        name, part = self._parts(lesson.data)[0]
        scores = _trained(name, part, lesson, np.random.default_rng(lesson.seed)).scores
        return OutOfFoldFit(part.model_, scores)

    def _learn(self, lesson: FoldProblem, rng: np.random.Generator, report: Report) -> OutOfFoldFit:
        parts, members, earlier = self._parts(lesson.data), list[_Member](), self.member_records_
        with listener.current(verbose=self.verbose).progress("Blending", len(parts)) as advance:
            for number, (name, part) in enumerate(parts):
                if members and lesson.effort.is_spent():
                    advance(f"{name}: left out, as the time budget is spent")
                    continue
                effort = replace(lesson.effort.part(1 / (len(parts) - number)), ran_out=Event())
                members.append(_trained(name, part, replace(lesson, effort=effort), rng))
                self.estimators_, scores = dict(parts[: number + 1]), self._keep(lesson, members, earlier)
                advance(name + ": cut short by the time budget" * members[-1].was_cut_short)
                report({"member_loss": lesson.held.loss(members[-1].scores), "held_out_loss": lesson.held.loss(scores)})
        return OutOfFoldFit(self.model_, scores)

    def _keep(self, lesson: FoldProblem, members: list[_Member], earlier: list[dict[str, Any]]) -> Array:
        """Mix the members so far, and return the held-out scores of that. `earlier` has other quantiles' records."""
        weights = mix_weights(lesson.held, scores := [member.scores for member in members])
        used = [(member, weight) for member, weight in zip(members, weights, strict=True) if weight]
        models = [(member.model, weight) for member, weight in used if not member.takes_inputs]
        if shared := [(member.model, weight) for member, weight in used if member.takes_inputs]:
            models.append((Encoded(lesson.encoder, _weighted(shared)), 1.0))  # so that a row is encoded once
        self.model_ = _weighted(models)
        objective = lesson.data.objective
        level = f" at {objective.levels[0]:g}" if isinstance(objective, Quantiles) else ""
        self.member_records_ = earlier + [
            {
                "member": member.name + level,
                "held_out_loss": objective.loss_unit * lesson.held.loss(member.scores),
                "weight": float(weight),
                "seconds": member.seconds,
                "cut_short": member.was_cut_short,
            }
            for member, weight in zip(members, weights, strict=True)
        ]
        return mixed(scores, weights)

    @property
    def members_(self) -> pd.DataFrame:
        """Each member's loss on the rows that it did not train on, its weight, and its time."""
        return pd.DataFrame(self.member_records_)


def _member_options(name: str, n_rows: int) -> Parameters:
    if name == "lightgbm":  # on a large table it is the slowest member by far, so it takes fewer and longer steps
        haste = max(n_rows / 20_000, 1) ** 0.3
        return {"learning_rate": min(0.05 * haste, 0.3), "max_trees": round(1500 / haste)}
    if name == "monotone-net":  # the boosters already supply what its sharp recipe would
        return {"recipes": ["smooth", "fine", "plain"]}
    return {"n_networks": 1} if name == "umnn" else {}  # the folds are its bag


def _weighted(pairs: list[tuple[Model, float]]) -> Weighted:
    return Weighted(tuple(model for model, _ in pairs), np.array([weight for _, weight in pairs]))


def _trained(name: str, part: ConstrainedEstimator, lesson: FoldProblem, rng: np.random.Generator) -> _Member:
    started = time.monotonic()
    if takes_inputs := isinstance(part, Bagged) and not part.takes_table:
        model, scores = part.teach(lesson, lambda _: None, lambda _: None)
    else:
        model, scores = _fold_by_fold(part, lesson, rng)
    part.model_ = Encoded(lesson.encoder, model) if takes_inputs else model
    was_cut_short = lesson.effort.is_spent() or lesson.effort.ran_out.is_set()
    return _Member(name, model, takes_inputs, scores, time.monotonic() - started, was_cut_short)


def _fold_by_fold(part: ConstrainedEstimator, lesson: FoldProblem, rng: np.random.Generator) -> OutOfFoldFit:
    """For a method that does not bag by itself. Its model takes rows."""
    models, scores = [], []
    for fold, (train, _) in enumerate(lesson.folds):
        effort = lesson.effort.part(1 / (len(lesson.folds) - fold))

        def watch_time(record: dict[str, float], effort: ComputeBudget = effort) -> None:
            if part.keeps_guarantees_if_stopped and effort.is_spent():
                raise _OutOfTimeError

        with suppress(_OutOfTimeError):
            part.fit_part(lesson.data.take(train), rng, watch_time)
        models.append((for_unfilled_rows(part), 1 / len(lesson.folds)))
        scores.append(models[-1][0].predict(lesson.data.unfilled[lesson.checked[fold]]))
    return OutOfFoldFit(_weighted(models), np.concatenate(scores))


class BlendRegressor(Regressor, _Blend):
    """A weighted mean of models that each guarantee the constraints, and so a model that does.

    The `members` are names of methods, or our estimators. By default they are "symmetric-trees", "monotone-net" and
    "lightgbm", or "lattice" and "umnn" where other shapes are declared. Each trains on the same `n_folds` inner folds,
    and the held-out rows choose the weights: see `members_`. With a `time_budget`, training stops after about
    that many seconds with what it has. `verbose` shows a progress bar.

    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 9, 200)[:, None]
    >>> model = BlendRegressor(constraints=[Increasing(0)], random_state=0).fit(X, np.sqrt(X[:, 0]))
    >>> model.predict([[1.0], [4.0]]).round(1).tolist(), model.members_["member"].tolist()
    ([1.0, 2.0], ['symmetric-trees', 'monotone-net', 'lightgbm'])
    """


@dataclass(kw_only=True, repr=False, eq=False)
class BlendClassifier(Classifier, _Blend):
    """The classifier that matches `BlendRegressor`. It mixes the log-odds."""


def _settings(situation: Situation) -> Parameters:
    return {"n_folds": 3} if situation.profile == "quick" else {}


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("n_folds", (3, 5, 8))


def _warm_up(parameters: Mapping[str, Any]) -> None:
    for name in _FOR_DIRECTIONS:
        with suppress(UnsupportedError):
            find_method(name).warm_up({})  # type: ignore[misc]


METHOD = Method(
    "blend",
    "Monotone networks and boosters, mixed out of fold",
    regressor=BlendRegressor,
    classifier=BlendClassifier,
    settings=_settings,
    space=_space,
    warm_up=_warm_up,
    suites=("default", "field"),
    position=108,
    fit_rank=5,
)
