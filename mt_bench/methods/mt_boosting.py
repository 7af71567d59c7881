"""Moving Targets with its learner "boosting", which fairlearn's methods get too."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from mt_bench.estimators.method import Parameters, Situation
from mt_bench.estimators.space import Dimension
from mt_bench.methods import mt
from mt_bench.methods.mt import profiles

_LEARNER = {"estimator": "boosting"}


def _settings(situation: Situation) -> Parameters:
    return profiles.settings(replace(situation, given={**situation.given, **_LEARNER}))


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterable[Dimension]:
    return profiles.space(situation, {**default, **_LEARNER})


METHOD = replace(
    mt.METHOD,
    name="mt-boosting",
    description="Moving Targets with scikit-learn's gradient boosting as its learner",
    settings=_settings,
    space=_space,
    fixed=_LEARNER,
    variants={},
    warm_up=None,
    suites=("fairness",),
    position=82,
    fit_rank=None,
)
