"""How long the verdicts on other libraries' boosters take, and what they are."""

import functools
import time
from typing import Any

from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

from benchmarks.case import Case
from benchmarks.recipe import seconds
from mt_bench import audit
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.datasets import catalogue


def heloc() -> list[Case]:
    task, split = catalogue.load("heloc")
    declared = {shape.feature: shape.sign for shape in task.constraints if isinstance(shape, Monotonic)}
    signs = tuple(declared.get(name, 0) for name in split.X_train)
    options: dict[str, Any] = {"n_estimators": 100, "monotone_constraints": signs, "n_jobs": 1}
    models: dict[str, Any] = {"XGBoost": XGBClassifier(**options)}
    for mode in ("basic", "intermediate", "advanced"):
        models[f"LightGBM {mode}"] = LGBMClassifier(monotone_constraints_method=mode, verbose=-1, **options)
    cases = []
    for title, X in (("heloc", split.X_train), ("heloc with gaps", split.X_train.mask(split.X_train < 0))):
        for name, model in models.items():
            model.fit(X, split.y_train)
            started = time.perf_counter()
            counts = audit(model, X[:50])["verdict"].value_counts()
            spent = time.perf_counter() - started
            sampling = seconds(functools.partial(audit, model, X[:5000], decide=False))
            note = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
            cases.append(Case(f"verdicts on {name}, {title}", spent, "sampling around 5,000 rows", sampling, note))
    return cases
