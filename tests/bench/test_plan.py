import pytest

from mt_bench.bench import profiles
from mt_bench.bench.methods import METHODS
from mt_bench.bench.plan import check, default_methods
from mt_bench.bench.settings import Settings
from mt_bench.datasets import catalogue


@pytest.mark.parametrize("name", catalogue.built_in_tasks())
def test_every_profile_gives_every_method_valid_parameters(name, task_data):
    task, split = task_data(name)
    few = type(split)(split.X_train[:500], split.y_train[:500], split.X_test, split.y_test)
    for profile in profiles.PROFILES:
        for method in METHODS:
            refusal = check(task, few, method, profiles.parameters_for(task, len(split.X_train), method, profile, {}))
            assert not refusal or method not in {"mt", "sbr", "flow"} & set(default_methods(task, profile))


def test_settings_survive_a_file_and_later_ones_win(tmp_path):
    Settings([("synthetic", "mt", {"alpha": 1e-5, "hidden": [8, 8], "beta": None})]).save(tmp_path / "best.yaml")
    settings = Settings.parse([str(tmp_path / "best.yaml"), "mt.beta=1e-3", "mt-0.1.n_iter=3"])
    assert settings.overrides("synthetic", "mt") == {"alpha": 1e-5, "hidden": [8, 8], "beta": 0.001}
    assert settings.overrides("cars-full", "mt", "mt-0.1") == {"beta": 0.001, "n_iter": 3}
