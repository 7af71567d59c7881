"""Record what 75ea007 stores and offers. It ran once, with that release's code:

git archive 75ea007 | tar -x -C /some/folder
PYTHONPATH=/some/folder:tests/released/75ea007 python tests/released/record_75ea007.py
"""

import contextlib
import importlib
import json
import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np
import own_code
import pandas as pd
import record
from sklearn.neighbors import KNeighborsRegressor

import mt_bench
from mt_bench import constraints as kinds
from mt_bench.cli import main
from mt_bench.datasets.catalogue import built_in_tasks
from mt_bench.methods.common.registry import all_methods, find_method

FOLDER = Path(__file__).resolve().with_name("75ea007")
PUBLIC_MODULES = ("", ".constraints", ".objectives", ".methods", ".errors", ".datasets.task")

DIRECTIONS = [kinds.Increasing("x"), kinds.Decreasing("count")]
ORDERS = [*DIRECTIONS, kinds.Ordered("grade", [("low", "mid"), ("mid", "high")])]
CURVED = [*ORDERS, kinds.Concave("x", scale="logit")]
NETWORK = {"hidden": (8,), "max_epochs": 20, "learning_rate": 0.02}
ADAPTIVE = {"constraints": ORDERS, "hidden": (8,), "n_iter": 6, "n_settling": 2, "n_members": 2}
BOOSTER = {"constraints": ORDERS, "max_trees": 6, "n_folds": 2}
OPTIONS = {
    "constant": {},
    "linear": {},
    "mlp": NETWORK,
    "sbr": {**NETWORK, "constraints": ORDERS},
    "lattice": {"constraints": [*CURVED, kinds.Edgeworth("x", "count", scale="logit")], "max_epochs": 4},
    "trees": {"constraints": ORDERS, "max_iter": 8, "max_leaf_nodes": 6},
    "umnn": {**NETWORK, "constraints": CURVED, "n_networks": 2},
    "mt": {**NETWORK, "constraints": ORDERS, "n_iter": 2},
    "mt-adaptive": ADAPTIVE,
    "mt-guaranteed": ADAPTIVE,
    "mt-distilled": {"constraints": ORDERS, "teacher": "trees", "hidden": (8,), "max_steps": 50},
    "monotone-net": {"constraints": ORDERS, "hidden": (8,), "max_steps": 50, "n_folds": 2},
    "symmetric-trees": BOOSTER,
    "lightgbm": BOOSTER,
    "xgboost": BOOSTER,
}


def table_of(n_rows, seed):
    """With a code in `count`, and targets that are positive, counted and ordered."""
    table = record.generated(n_rows, seed)
    table.loc[table.index % 11 == 5, "count"] = -9
    return table.assign(
        cost=np.exp(table["amount"] / 2).round(4),
        claims=np.random.default_rng(seed).poisson(np.exp(table["amount"] / 3)),
        rating=pd.Categorical(table["size"], ["s", "m", "l"], ordered=True),
        years=0.5 + table.index % 4 / 4,
        sex=np.where(table.index % 3, "f", "m"),
    )


def build(method, target, **options):
    problem = "classification" if target in ("sold", "size", "rating") else "regression"
    return find_method(method).estimator_class(problem)(**options), target


def small_members(target):
    names = ("symmetric-trees", "monotone-net", "lightgbm")
    return [build(name, target, **{**OPTIONS[name], "constraints": None})[0] for name in names]


def estimators():
    """(name, (estimator, target)) for each kind of model file."""
    for method, options in OPTIONS.items():
        yield f"{method}-amount", build(method, "amount", **options)
    for method in ("constant", "mlp", "lattice", "trees", "mt", "monotone-net", "symmetric-trees", "lightgbm"):
        yield f"{method}-sold", build(method, "sold", **OPTIONS[method])
    for method in ("mlp", "trees", "monotone-net", "lightgbm"):
        free = {name: value for name, value in OPTIONS[method].items() if name != "constraints"}
        yield f"{method}-size", build(method, "size", **free)
    for target in ("amount", "sold"):
        yield f"blend-{target}", build("blend", target, constraints=ORDERS, n_folds=2, members=small_members(target))
    lattice = mt_bench.LatticeRegressor(max_epochs=3)
    yield "blend-curved", build("blend", "amount", constraints=CURVED, n_folds=2, members=[lattice])
    yield "tuned-amount", build("lightgbm-tuned", "amount", **BOOSTER, n_trials=2)

    limits = [kinds.Slope("x", 0, 2), kinds.Bounded(0, 3)]
    yield "limits-amount", build("symmetric-trees", "amount", **{**BOOSTER, "constraints": limits})
    yield "fair-sold", build("symmetric-trees", "sold", **{**BOOSTER, "constraints": [kinds.DIDI("shop")]})
    yield "poisson-claims", build("lightgbm", "claims", **BOOSTER, objective="poisson")
    yield "tweedie-cost", build("symmetric-trees", "cost", **BOOSTER, objective="tweedie", tweedie_power=1.3)
    yield "quantile-amount", build("lightgbm", "amount", **BOOSTER, objective="quantile")
    yield "ordinal-rating", build("symmetric-trees", "rating", **BOOSTER, objective="ordinal")
    yield "mt-balanced-size", build("mt", "size", estimator="linear", constraints=[kinds.ClassBalance()])
    yield "mt-boosting-amount", build("mt", "amount", estimator="boosting", constraints=DIRECTIONS, n_iter=0)
    yield "rearranged-amount", (mt_bench.RearrangedRegressor("linear", constraints=ORDERS), "amount")
    yield "flow", (mt_bench.MonotonicFlow(hidden=(8,), max_epochs=3), None)
    yield "mixture", (find_method("mixture").estimator_class()(max_components=3), None)

    # Each of the following holds a pickle.
    yield "catboost-amount", build("catboost", "amount", **BOOSTER)
    yield "pygam-amount", build("pygam", "amount", constraints=DIRECTIONS)
    yield "own-learner", build("mt", "amount", estimator=KNeighborsRegressor(), constraints=DIRECTIONS, n_iter=0)
    yield "own-constraint", build("mt", "amount", estimator="linear", constraints=[own_code.DoublingHelps("x")])
    yield "own-method", (own_code.LineRegressor(constraints=[kinds.Increasing("x")]), "amount")
    yield "own-objective", (own_code.LogTrees(max_iter=8), "cost")
    inner = mt_bench.MLPRegressor(**NETWORK)
    yield "rearranged-mlp", (mt_bench.RearrangedRegressor(inner, constraints=ORDERS), "amount")


def record_models():
    table, rows = table_of(150, seed=0), table_of(24, seed=1)
    rows.loc[0, ["x", "count", "shop"]] = 7.0, -3, "unseen"
    rows.loc[1, ["x", "grade"]] = -2.0, None
    rows.to_csv(FOLDER / "rows.csv", index=False)
    table.to_csv(FOLDER / "shop.csv", index=False)
    recorded = {}
    for name, (model, target) in estimators():
        if "random_state" in model.get_params(deep=False):
            model.set_params(random_state=0)
        if target:
            model.fit(record.features(table), table[target], special={"count": [-9]})
        else:
            model.fit(table[["x", "amount"]])
        pickled = mt_bench.save_model(model, FOLDER / "models" / f"{name}.mtb")
        loaded = mt_bench.load_model(FOLDER / "models" / f"{name}.mtb")
        recorded[name] = {
            "class": type(model).__name__,
            "holds_pickle": bool(pickled),
            "attributes": [key for key in vars(loaded) if key.endswith("_") and not key.startswith("_")],
            "answers": record.answers(model, rows),
        }
        if name == "blend-sold":  # as joblib or MLflow's scikit-learn flavour would keep it
            (FOLDER / "models" / f"{name}.pickle").write_bytes(pickle.dumps(model))
    lines = [f'"{name}": {json.dumps(entry)}' for name, entry in recorded.items()]
    (FOLDER / "models.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


SHARED_KEYS = """version: 1
data: shop.csv
features: [x, count, z, grade, shop, day]
special: {count: [-9]}
constraints:
  - increasing: x
  - ordered: {feature: grade, order: [low, mid, high]}
"""
TASK_FILES = {
    "credit": 'target: sold\npositive: "no"\nprotected: [sex]\nfavourable: "yes"\nthreshold: 0.3\n',
    "claims": "target: claims\nobjective: poisson\nexposure: years\n",
    "plug-in": "target: amount\n",
}


def record_commands():
    small = ["--method", "lightgbm", "--set", "lightgbm.max_trees=20", "lightgbm.n_folds=2"]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, keys in TASK_FILES.items():
            task, model = FOLDER / f"{name}.yaml", FOLDER / f"{name}.mtb"
            task.write_text(SHARED_KEYS + keys)
            method = ["--method", "own_code:Mine"] if name == "plug-in" else small
            assert main(["fit", str(task), "--model", str(model), "--no-report", *method]) == 0
            assert main(["predict", str(model), str(FOLDER / "rows.csv"), "--output", str(FOLDER / f"{name}.csv")]) == 0
        assert main(["export", str(FOLDER / "credit.mtb"), "--output", str(FOLDER / "credit.onnx")]) == 0
        assert main(record.RUN) == 0
        assert main(["tune", "--tasks", "synthetic", "--methods", "trees,mt", "--trials", "3", "--folds", "1"]) == 0
        shutil.copy("results/results.csv", FOLDER)
        shutil.copy("results/tuning/best-settings.yaml", FOLDER)


def record_surface():
    modules = [importlib.import_module(f"mt_bench{name}") for name in PUBLIC_MODULES]
    surface = {
        "python": {
            f"{module.__name__}.{name}": record.describe(getattr(module, name))
            for module in modules
            for name in module.__all__
        },
        "flags": {command: record.flags_of(command) for command in (*record.COMMANDS, "export")},
        "entry_points": record.surface()["entry_points"],
        "tasks": list(built_in_tasks()),
        "methods": {name: method.parameter_names() for name, method in all_methods().items()},
    }
    (FOLDER / "surface.json").write_text(json.dumps(surface) + "\n")


if __name__ == "__main__":
    record_models()
    record_commands()
    record_surface()
