"""Record what 21f5b5d stores and offers. It ran once, with that release's code:

    git archive 21f5b5d | tar -x -C /some/folder
    PYTHONPATH=/some/folder python tests/released/record.py tests/released/21f5b5d

The tests and later recordings use its helpers, to describe other code in the same way.
"""

import argparse
import contextlib
import importlib
import inspect
import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import yaml

MODULES = ("mt_bench", "mt_bench.constraints", "mt_bench.errors", "mt_bench.bench.task", "mt_bench.cli")
UNLISTED = {  # named by the manual, or by stored models, though in no __all__
    "mt_bench.estimators.base": ["Classifier", "ConstrainedEstimator", "Regressor", "TableEstimator"],
    "mt_bench.estimators.storage": ["load_model", "save_model"],
    "mt_bench.tracking.serving": ["ServedModel", "_load_pyfunc"],
}
COMMANDS = ("list", "data", "run", "tune", "study", "report", "fit", "predict", "audit")
RUN = ["run", "--tasks", "synthetic,restaurants", "--methods", "constant,trees,mt", "--set", "mt.n_iter=1"]


def arguments_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [{"name": p.name, "kind": p.kind.name, "required": p.default is p.empty} for p in parameters]


def describe(thing):
    """A function's arguments; a class's too, with those of the public methods that mt-bench gives it."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return {}
    found = {"()": arguments_of(thing)}
    for name, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
        home = getattr(member.fget if isinstance(member, property) else member, "__module__", None) or ""
        if not name.startswith("_") and home.startswith("mt_bench"):
            found[name] = arguments_of(member) if callable(member) else []
    return found


def flags_of(command):
    from mt_bench.cli import main

    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit) as parse:
        with contextlib.suppress(SystemExit):
            main([command])
        (commands,) = parse.call_args.args[0]._subparsers._group_actions
    return {
        (action.option_strings or [action.dest.upper()])[-1]: {
            "nargs": action.nargs,
            "required": action.required,
            "choices": list(action.choices or ()),
        }
        for action in commands.choices[command]._actions
    }


def surface():
    import mt_bench

    names = {module: importlib.import_module(module).__all__ for module in MODULES} | UNLISTED
    project = yaml.safe_load((Path(mt_bench.__file__).parents[1] / "MLproject").read_text())
    return {
        "python": {
            f"{module}.{name}": describe(getattr(importlib.import_module(module), name))
            for module, listed in names.items()
            for name in listed
        },
        "flags": {command: flags_of(command) for command in COMMANDS},
        "entry_points": {name: list(entry["parameters"]) for name, entry in project["entry_points"].items()},
    }


def generated(n_rows, seed):
    """A column of every kind, with gaps, and a target of every kind."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.random(n_rows).round(4),
            "count": rng.integers(6, size=n_rows),
            "z": rng.normal(size=n_rows).round(4),
            "grade": rng.choice(["low", "mid", "high"], n_rows),
            "shop": rng.choice(["north", "south", "007"], n_rows),
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=n_rows), "D")).astype(str),
        }
    )
    rank = table["grade"].map({"low": 0, "mid": 1, "high": 2})
    amount = 3 * np.sqrt(table["x"]) - 0.4 * table["count"] + np.sin(2 * table["z"]) + 0.5 * rank
    amount += rng.normal(0, 0.3, n_rows)
    table.loc[rng.random(n_rows) < 0.05, "z"] = np.nan
    return table.assign(
        amount=amount.round(4),
        sold=np.where(amount > 1.5, "yes", "no"),
        size=np.array(["s", "m", "l"])[np.digitize(amount, [1.0, 2.2])],
    )


def features(table):
    return table.iloc[:, :6].assign(day=pd.to_datetime(table["day"]))


def estimators():
    """(name, estimator, target, training rows) for each model that is recorded."""
    import mt_bench
    from mt_bench.bench.methods import METHODS
    from mt_bench.constraints import DIDI, ClassBalance, Concave, Decreasing, Edgeworth, Increasing, Ordered

    orders = [Increasing("x"), Decreasing("count"), Ordered("grade", [("low", "mid"), ("mid", "high")])]
    curved = [*orders, Concave("x", scale="logit")]
    network = {"hidden": (8,), "max_epochs": 20, "learning_rate": 0.02}
    adaptive = {"constraints": orders, "hidden": (8,), "n_iter": 6, "n_settling": 2, "n_members": 2}
    options = {
        "constant": {},
        "linear": {},
        "mlp": network,
        "sbr": {**network, "constraints": orders},
        "lattice": {"constraints": [*curved, Edgeworth("x", "count", scale="logit")], "max_epochs": 4},
        "trees": {"constraints": orders, "max_iter": 8, "max_leaf_nodes": 6},
        "umnn": {**network, "constraints": curved, "n_networks": 2},
        "mt": {**network, "constraints": orders, "n_iter": 2},
        "mt-adaptive": adaptive,
        "mt-guaranteed": adaptive,
    }
    problems = {"amount": "regression", "sold": "classification", "size": "classification"}

    def build(method, target, **given):
        return METHODS[method].estimator_class(problems[target])(**given)

    for method, given in options.items():
        for target in ("amount", "sold"):
            yield f"{method}-{target}", build(method, target, **given), target, 150
    for method in ("constant", "linear", "mlp", "trees"):
        free = {name: value for name, value in options[method].items() if name != "constraints"}
        yield f"{method}-size", build(method, "size", **free), "size", 150
    yield "mt-balanced-size", build("mt", "size", estimator="linear", constraints=[ClassBalance()]), "size", 150
    yield "mt-fair-sold", build("mt", "sold", estimator="linear", constraints=[DIDI("shop")]), "sold", 150
    yield "mt-forest-amount", build("mt", "amount", estimator="forest", n_iter=0), "amount", 20
    yield "mt-guaranteed-large-amount", build("mt-guaranteed", "amount", **adaptive), "amount", 4000
    yield "rearranged-boosting-amount", mt_bench.RearrangedRegressor(constraints=orders), "amount", 50
    yield "rearranged-boosting-sold", mt_bench.RearrangedClassifier(constraints=orders), "sold", 50
    inner = mt_bench.MLPRegressor(**network)
    yield "rearranged-mlp-amount", mt_bench.RearrangedRegressor(inner, constraints=orders), "amount", 150
    yield "flow", mt_bench.MonotonicFlow(hidden=(8,), max_epochs=3), None, 150
    yield "mixture", METHODS["mixture"].estimator_class()(max_components=3), None, 150
    yield "gaussian", METHODS["gaussian"].estimator_class()(max_components=1), None, 150


def answers(model, table):
    if hasattr(model, "score_samples"):
        return {"score_samples": model.score_samples(table[["x", "amount"]]).tolist()}
    methods = ("predict", "predict_proba") if hasattr(model, "predict_proba") else ("predict",)
    return {method: getattr(model, method)(features(table)).tolist() for method in methods}


def record_models(folder):
    from mt_bench import save_model

    rows = generated(24, seed=1)
    rows.loc[0, ["x", "count", "shop"]], rows.loc[1, ["x", "grade"]] = (7.0, -3, "unseen"), (-2.0, None)
    rows.to_csv(folder / "rows.csv", index=False)
    found = {}
    for name, model, target, n_rows in estimators():
        table = generated(n_rows, seed=0)
        if "random_state" in model.get_params(deep=False):
            model.set_params(random_state=0)
        model.fit(*((features(table), table[target]) if target else (table[["x", "amount"]],)))
        save_model(model, folder / "models" / f"{name}.mtb")
        attributes = [key for key in vars(model) if key.endswith("_") and not key.startswith("_")]
        found[name] = {"class": type(model).__name__, "attributes": attributes, "answers": answers(model, rows)}
    (folder / "models.json").write_text(
        "{\n" + ",\n".join(f'"{n}": {json.dumps(f)}' for n, f in found.items()) + "\n}\n"
    )


TASK_FILE = """version: 1
name: shop
data: shop.csv
target: sold
ignore: [amount, size]
split: {test_size: 0.25, seed: 3}
reading: {decimal: point, missing: ["-"]}
constraints:
  - increasing: {feature: x, bounds: [0, 2]}
  - decreasing: count
  - ordered: {feature: grade, order: [low, mid, high]}
"""


def record_commands(folder):
    from mt_bench.bench import catalogue
    from mt_bench.bench.methods import METHODS
    from mt_bench.cli import main

    generated(150, seed=0).to_csv(folder / "shop.csv", index=False)
    (folder / "shop.yaml").write_text(TASK_FILE)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        model, small = str(folder / "fitted.mtb"), ["--set", "mt-guaranteed.hidden=[8]", "mt-guaranteed.n_iter=5"]
        for command in (
            ["fit", str(folder / "shop.yaml"), "--model", model, *small],
            ["predict", model, str(folder / "rows.csv"), "--output", str(folder / "fitted.csv")],
            RUN,
            ["tune", "--tasks", "synthetic", "--methods", "trees,mt", "--trials", "3", "--folds", "1"],
        ):
            assert main(command) == 0
        shutil.copy("results/results.csv", folder)
        shutil.copy("results/tuning/best-settings.yaml", folder)
    names = {"tasks": list(catalogue.built_in_tasks()), "methods": {n: m.parameter_names() for n, m in METHODS.items()}}
    (folder / "surface.json").write_text(json.dumps(surface() | names) + "\n")


if __name__ == "__main__":
    (target_folder := Path(sys.argv[1]).resolve()).mkdir(exist_ok=True)
    record_models(target_folder)
    record_commands(target_folder)
