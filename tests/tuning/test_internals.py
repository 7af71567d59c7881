"""The parts of Optuna that are not documented still do what `selection.internals` expects of them."""

import re
from pathlib import Path

import optuna
import pytest
from optuna.trial import TrialState

import mt_bench
from mt_bench.selection import internals


@pytest.fixture
def study():
    """The second study of its storage, so that a trial's id differs from its number."""
    storage = optuna.storages.InMemoryStorage()
    optuna.create_study(storage=storage).ask()
    return optuna.create_study(storage=storage)


def test_no_other_file_reaches_behind_the_documented_interface():
    private_access = re.compile(r"\._trial_id|\._study_id|\._storage\b|system_attr|trial\.storage")
    root = Path(mt_bench.__file__).parent
    files = [*root.glob("tuning/**/*.py"), *root.glob("selection/*.py")]
    assert [path.name for path in files if private_access.search(path.read_text("utf-8"))] == ["internals.py"]


def test_an_attribute_is_stored_but_is_no_user_attribute(study):
    trial = study.ask()
    internals.set_attribute(trial, "folds", [{"val_mse": 0.5}])
    (stored,) = study.trials
    assert internals.get_attribute(trial, "folds") == internals.get_attribute(stored, "folds") == [{"val_mse": 0.5}]
    assert stored.user_attrs == {}
    assert internals.get_attribute(stored, "value", "absent") == "absent"


def test_a_stored_trial_can_be_edited_and_its_user_attributes_stand_in_as_in_format_1(study):
    study.ask()
    study.ask()
    internals.editable(study, study.trials[1]).set_user_attr("folds", [1])
    assert [internals.get_attribute(trial, "folds") for trial in study.trials] == [None, [1]]


def test_a_pruned_trial_keeps_its_reported_loss_but_has_no_value(study):
    trial = study.ask()
    trial.report(0.25, 0)
    internals.prune(trial)
    (stored,) = study.trials
    assert (stored.state, stored.value, stored.intermediate_values) == (TrialState.PRUNED, None, {0: 0.25})


def test_constraints_reach_both_optuna_and_its_dashboard(study):
    from optuna_dashboard._serializer import serialize_frozen_trial

    for loss, excess in [(0.1, 2.0), (0.3, 0.0)]:
        trial = study.ask()
        internals.set_constraints(trial, {"budget": excess})
        study.tell(trial, loss)
    assert study.best_value == 0.3
    assert serialize_frozen_trial(0, study.trials[0], {})["constraints"] == [2.0]


def test_a_successor_has_the_setting_and_the_folds_of_an_interrupted_trial(study):
    study.enqueue_trial({"not_yet_asked": 0.125}, {"default": True, "run_id": "first"})
    assert internals.planned_params(study.trials[0]) == {"not_yet_asked": 0.125}
    interrupted = study.ask()
    drawn = interrupted.suggest_float("drawn", 0, 1)
    internals.set_attribute(interrupted, "parameters", {"drawn": drawn})
    internals.set_attribute(interrupted, "folds", [{"val_mse": 0.5}])

    study.add_trial(internals.successor(internals.frozen(interrupted)))
    successor = study.ask()
    assert successor.suggest_float("drawn", 0, 1) == drawn
    assert successor.suggest_float("not_yet_asked", 0, 1) == 0.125
    assert successor.user_attrs == {"default": True}
    assert internals.get_attribute(successor, "folds") == [{"val_mse": 0.5}]


def test_a_setting_that_was_half_drawn_is_drawn_again(study):
    study.enqueue_trial({"planned": 0.125})
    interrupted = study.ask()
    interrupted.suggest_float("drawn", 0, 1)
    assert internals.planned_params(internals.successor(internals.frozen(interrupted))) == {"planned": 0.125}
