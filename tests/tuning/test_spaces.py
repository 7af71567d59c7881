import dataclasses

import optuna
import pytest

from mt_bench.bench import profiles
from mt_bench.bench.plan import check
from mt_bench.constraints import DIDI
from mt_bench.datasets import catalogue
from mt_bench.errors import UnsupportedError
from mt_bench.estimators.registry import all_methods, find_method
from mt_bench.tuning.spaces import search_space

NOT_SEARCHED = {
    "estimator": "the learner is the user's or the task's choice",
    "scaling": "it belongs with the learner",
    "directions": "it only says who keeps them, where the learner can",
    "solver": "every solver answers the same problem",
    "time_limit": "a guard, not a setting",
    "patience": "max_epochs already sets how long the learner trains",
    "min_delta": "as for patience",
    "validation_fraction": "it only finds the length of the first fit",
    "n_initial_fits": "more only trade time for less noise",
    "min_delta_units": "as for patience",
}


def space_of(name, method, constraints=None, **fixed):
    task, split = catalogue.load(name)
    task = dataclasses.replace(task, constraints=constraints or task.constraints)
    parameters = profiles.parameters_for(task, len(split.X_train), method, "standard", fixed)
    return task, split, search_space(task, split, method, parameters, fixed)


def test_every_option_of_moving_targets_is_searched_or_excused():
    constraints = (*catalogue.find_task("restaurants").constraints, DIDI("dollar_rating"))
    searched = space_of("restaurants", "mt", constraints)[2].describe()
    assert set(find_method("mt").parameter_names()) - set(searched) == set(NOT_SEARCHED)
    assert len(space_of("restaurants", "mt")[2].describe()["master_loss"].split(", ")) == 6


def test_options_with_no_effect_are_left_out():
    searched = space_of("synthetic", "mt", estimator="linear")[2].describe()
    assert not {"hidden", "warm_start", "use_probabilities", "feedback"} & set(searched)
    searched = space_of("restaurants", "mt", (DIDI("dollar_rating"),))[2].describe()
    assert not {"pairs", "n_copies", "omega_master", "learner_weights"} & set(searched)
    assert "pairs" not in space_of("synthetic", "sbr", n_copies=0, pairs="all")[2].describe()


@pytest.mark.parametrize("method", [name for name, method in all_methods().items() if method.space])
@pytest.mark.parametrize("name", ["synthetic", "restaurants"])
def test_a_space_holds_its_default_and_only_valid_settings(name, method):
    try:
        task, split, space = space_of(name, method)
    except UnsupportedError as refusal:
        pytest.skip(str(refusal))
    reason = check(task, split, method, space.default)
    if reason:
        pytest.skip(reason)
    assert space.suggest(optuna.trial.FixedTrial(space.default_point())) == space.default
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for _ in range(15):
        assert check(task, split, method, space.suggest(study.ask())) == ""


def test_the_dual_rate_is_searched_only_without_a_fixed_penalty():
    space = space_of("synthetic", "sbr")[2]
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for _ in range(10):
        space.suggest(study.ask())
    assert {("penalty" in t.params, "dual_rate" in t.params) for t in study.trials} == {(True, False), (False, True)}
