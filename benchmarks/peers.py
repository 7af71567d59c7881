"""Moving Targets against the `moving-targets` package and fairlearn. Needs the `peers` extra."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.case import Case
from benchmarks.recipe import seconds
from mt_bench import audit
from mt_bench.bench.profiles import build_estimator, parameters_for
from mt_bench.datasets import catalogue
from mt_bench.schema.encoding import encode


def _ours(name: str, **overrides: Any) -> tuple[Any, float, str]:
    task, split = catalogue.load(name)
    model = build_estimator(task, "mt", parameters_for(task, len(split.X_train), "mt", "standard", overrides), 0)
    spent = seconds(lambda: model.fit(split.X_train, split.y_train), repeats=3)
    ratio = audit(model, split.X_train, y=split.y_train)["value"][0]
    return (
        model,
        spent,
        f"test {task.metric} {model.score(split.X_test, split.y_test):.4f}, training DIDI ratio {ratio:.3f}",
    )


def _ratio(outputs: Any, labels: pd.Series, groups: pd.Series) -> float:
    gaps = [
        (pd.Series(np.asarray(v, float)).groupby(groups).mean() - np.mean(v)).abs().sum() for v in (outputs, labels)
    ]
    return float(gaps[0] / gaps[1])


def crime() -> list[Case]:
    from moving_targets import MACS
    from moving_targets.learners import LinearRegression
    from moving_targets.masters import RegressionMaster
    from moving_targets.masters.backends import CvxpyBackend

    model, ours, note = _ours("crime", n_iter=3)
    _, split = catalogue.load("crime")
    train, test = (
        encode(model.schema_, model.schema_.to_rows(X), "minmax", float) for X in (split.X_train, split.X_test)
    )
    labels = split.y_train / split.y_train.max()
    race = split.X_train["race"]
    bound = 0.2 * (labels.groupby(race).mean() - labels.mean()).abs().sum()

    class FairMaster(RegressionMaster):
        def build(self, x: Any, y: Any, p: Any) -> Any:
            z = super().build(x, y, p)
            gaps = np.array(
                [self.backend.mean(z[(race == group).to_numpy()]) - self.backend.mean(z) for group in race.unique()]
            )
            self.backend.add_constraint(self.backend.sum(self.backend.abs(gaps)) <= bound)
            return z

    peer = MACS(FairMaster(CvxpyBackend(solver="CLARABEL"), loss="mse", alpha=1.0), LinearRegression())
    theirs = seconds(lambda: peer.fit(train, labels.to_numpy(), iterations=3, verbose=False))
    r2 = 1 - np.mean((peer.predict(test) * split.y_train.max() - split.y_test) ** 2) / np.var(split.y_test)
    note += f"; the package: {r2:.4f} and {_ratio(peer.predict(train), labels, race):.3f}"
    return [Case("mt on crime, 3 iterations", ours, "moving-targets 0.4.2 (CVXPY, Clarabel)", theirs, note)]


def adult() -> list[Case]:
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    model, ours, note = _ours("adult")
    _, split = catalogue.load("adult")
    train, test = (
        encode(model.schema_, model.schema_.to_rows(X), "minmax", float) for X in (split.X_train, split.X_test)
    )
    labels = (split.y_train == model.classes_[1]).astype(int)
    race = split.X_train["race"]
    peer = ExponentiatedGradient(LogisticRegression(solver="newton-cholesky"), DemographicParity(difference_bound=0.02))
    theirs = seconds(lambda: peer.fit(train, labels, sensitive_features=race))
    accuracy = np.mean(model.classes_[peer.predict(test, random_state=0)] == split.y_test)
    note += (
        f"; fairlearn (randomised): {accuracy:.4f} and {_ratio(peer.predict(train, random_state=0), labels, race):.3f}"
    )
    return [Case("mt on adult", ours, "fairlearn ExponentiatedGradient, same learner", theirs, note)]
