from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from mt_bench.datasets import catalogue
from mt_bench.errors import InputError

SPLITS = pd.read_csv(Path(__file__).with_name("splits.csv"), comment="#", index_col="task")


@pytest.mark.parametrize("name", SPLITS.index)
def test_the_ten_splits_are_the_thesiss(name, task_data):
    task, split = task_data(name)
    _, validation = task.fold(split, 0)
    sizes = [len(split.X_train), len(split.X_test), split.X_train.shape[1]]
    labels = [
        split.y_train.mean(),
        split.y_test.mean(),
        split.y_test.var(ddof=0),
        split.y_train.iloc[validation].mean(),
    ]
    assert [*sizes, *labels] == pytest.approx(SPLITS.loc[name].tolist(), abs=1e-6)


def test_the_true_click_rate_scores_its_known_auc(task_data):
    task, split = task_data("restaurants")
    assert roc_auc_score(split.y_test, task.truth(split.X_test)) == pytest.approx(0.852, abs=5e-4)


def test_a_one_line_rule_scores_the_accuracy_in_table_3_6(task_data):
    _, split = task_data("default-partial")
    assert ((split.X_test["PAY_0"] >= 2) == split.y_test).mean() == pytest.approx(0.81705, abs=5e-6)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("iris", (150, 4)),
        ("redwine", (1599, 11)),
        ("whitewine", (4898, 11)),
        ("shuttle", (43500, 9)),
        ("dota2", (92650, 113)),
        ("adult", (30162, 12)),
        ("crime", (1994, 102)),
    ],
)
def test_the_seven_population_datasets_have_their_published_sizes(name, shape, task_data):
    _, split = task_data(name)
    assert pd.concat([split.X_train, split.X_test]).dropna().shape == shape


def test_a_dataset_name_means_both_variants():
    assert catalogue.expand(["puzzles", "synthetic", "puzzles-full"]) == [
        "puzzles-partial",
        "puzzles-full",
        "synthetic",
    ]
    with pytest.raises(InputError, match="Did you mean 'synthetic'"):
        catalogue.expand(["synthetc"])
