"""Models drawn over each library's options and over kinds of column, against that library and against brute force.

Every column has few values, so a grid holds nearly every input that a model can tell apart.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model, tree
from sklearn.multioutput import MultiOutputRegressor

import mt_bench
from mt_bench.auditing.importers.adapters import reader_of
from mt_bench.auditing.importers.opening import declared_by, import_model
from mt_bench.auditing.proofs.prover import Prover
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Decreasing, Increasing
from mt_bench.tables.options import ReadingOptions
from mt_bench.workflows.predictors import open_model, read_inputs

N_ROWS = 240
CODE = -9.0
SPELLINGS = [
    ["NA", "EU", "null"],
    ["1.0", "1", "01"],
    ["a", "A", " a", "a "],
    ["True", "TRUE", "false"],
    ["York, North", 'say "no"', "?"],
]
PLAIN_KINDS = ["boolean", "boolean with gaps", "count"]
CATEGORY_KINDS = ["text", "ordered text", "whole numbers", "ordered whole numbers"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def draw_column(rng, kind):
    if kind in ("boolean", "boolean as text"):
        return pd.Series(rng.random(N_ROWS) < 0.5)
    if kind == "boolean with gaps":
        return pd.Series(rng.choice([0.0, 1.0, np.nan], N_ROWS))
    if kind in ("count", "codes"):
        return pd.Series(rng.integers(3, size=N_ROWS))
    levels = {"text": pick(rng, SPELLINGS), "whole numbers": [7, 3, 12], "booleans": [False, True]}
    levels = levels[kind.removeprefix("ordered ")]
    codes = rng.integers(pick(rng, [-1, 0]), len(levels), size=N_ROWS)  # -1 is a gap
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=kind.startswith("ordered")))


@dataclass
class Table:
    """`debt` is the constrained column, and `sign` its direction."""

    X: pd.DataFrame
    kinds: dict
    score: np.ndarray
    sign: int
    special: list

    @property
    def signs(self):
        return [self.sign * (name == "debt") for name in self.X]

    def labels(self, kind):
        positive = np.exp(self.score / 4)
        return {
            "number": self.score,
            "positive": positive,
            "share": positive / positive.max(),
            "two classes": (self.score > np.median(self.score)).astype(int),
            "three classes": np.digitize(self.score, np.quantile(self.score, [0.3, 0.6])),
            "two numbers": np.column_stack([self.score, -self.score]),
        }[kind]


def draw_table(rng, kinds, *, has_gaps=True):
    debt = rng.integers(5, size=N_ROWS).astype(float)
    sign = pick(rng, [1, -1])
    columns = {"debt": pd.Series(debt), "paid up": pd.Series(rng.integers(-1, 2, size=N_ROWS) / 2)}
    kinds = {f"extra{number}": pick(rng, kinds) for number in range(2)}
    columns |= {name: draw_column(rng, kind) for name, kind in kinds.items()}
    score = sign * debt + rng.normal(0, pick(rng, [0.1, 1.5]), N_ROWS)
    for name, cells in list(columns.items())[1:]:
        score += rng.normal(0, 1.5, 6)[pd.factorize(cells)[0]] * (1 + (name == "extra0") * debt / 4)
    special = pick(rng, [[], [], [CODE], ["0.."], [2.0]])
    if special in ([CODE], ["0.."]):
        columns["debt"] = columns["debt"].mask(rng.random(N_ROWS) < 0.15, CODE)
    for name in ("debt", "paid up"):
        if has_gaps and rng.random() < 0.5:
            columns[name] = columns[name].mask(rng.random(N_ROWS) < 0.1)
    X = pd.DataFrame(columns)
    X.loc[X.isna().all(axis=1), "debt"] = 0.0  # a file's blank lines are no rows
    return Table(X[rng.permutation(X.columns)], kinds, score, sign, special)


@dataclass
class Drawn:
    """`answers` is the library's own. `unsafe` is a word of the reason why there must be no proof."""

    table: Table
    model: object
    answers: Callable
    is_constrained: bool = False
    takes_gaps: bool = True
    unsafe: str | None = None
    files: dict = field(default_factory=dict)  # a file's name -> the library's answers once it has loaded that file
    classes: Callable | None = None
    may_stay_open: bool = False


def answers_of(model):
    return getattr(model, "predict_proba", model.predict)


def draw_lightgbm(rng):
    table = draw_table(rng, [*PLAIN_KINDS, *CATEGORY_KINDS, "booleans", "codes"])
    objective, labels = pick(
        rng,
        [
            *((name, "number") for name in ("regression", "regression", "huber", "fair", "regression_l1", "quantile")),
            *((name, "positive") for name in ("poisson", "gamma", "tweedie", "mape")),
            *(("binary", "two classes"),) * 3,
            ("cross_entropy_lambda", "share"),
            ("multiclass", "three classes"),
            ("multiclassova", "three classes"),
            (lambda y, scores: (scores - y, np.ones(len(y))), "number"),
        ],
    )
    more, unsafe = pick(
        rng,
        [
            ({}, None),
            ({"reg_sqrt": True, "sigmoid": 0.3}, None),
            ({"boosting_type": "dart"}, None),
            ({"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}, None),
            ({"use_missing": False}, None),
            ({"extra_trees": True, "max_cat_to_onehot": 1}, None),
            ({"early_stopping_round": 1, "learning_rate": 0.9}, None),
            ({"zero_as_missing": True}, "zero_as_missing"),
            ({"linear_tree": True}, "linear_tree"),
            ({"pred_early_stop": True, "pred_early_stop_freq": 1, "pred_early_stop_margin": 0.5}, "pred_early_stop"),
        ],
    )
    if callable(objective):
        more, unsafe = {}, "custom"
    if objective == "regression_l1" and "linear_tree" in more:
        objective = "regression"
    is_constrained = rng.random() < 0.6 and objective not in ("regression_l1", "quantile", "mape")
    options = {"n_estimators": 8, "num_leaves": 6, "min_child_samples": 5, "min_data_per_group": 5, "verbose": -1}
    options |= {"objective": objective, "n_jobs": 1, "learning_rate": 0.4} | more
    if is_constrained:
        options |= {"monotone_constraints": table.signs}
        options |= {"monotone_constraints_method": pick(rng, ["basic", "intermediate", "advanced"])}
    X, y = table.X, table.labels(labels)
    fitting = {"eval_set": [(X[:40], y[:40][::-1])]} if "early_stopping_round" in more else {}
    if "codes" in table.kinds.values():
        unordered = ("codes", "text", "whole numbers", "booleans")
        fitting["categorical_feature"] = [name for name, kind in table.kinds.items() if kind in unordered]
    kind = lightgbm.LGBMClassifier if "classes" in labels else lightgbm.LGBMRegressor
    model = kind(**options).fit(X, y, **fitting)
    model.booster_.save_model("m.txt")
    files = {"m.txt": lightgbm.Booster(model_file="m.txt").predict}
    return Drawn(table, model, answers_of(model), is_constrained, unsafe=unsafe, files=files)


def draw_xgboost(rng):
    more, unsafe = pick(
        rng,
        [
            ({}, None),
            ({"tree_method": "approx", "max_cat_to_onehot": 1}, None),
            ({"num_parallel_tree": 2, "subsample": 0.7}, None),
            ({"grow_policy": "lossguide", "max_leaves": 5}, None),
            ({"tree_method": "exact", "gamma": 2.0}, None),
            *(({"early_stopping_rounds": 3, "learning_rate": 0.9}, None),) * 2,
            ({"missing": 1.0}, "missing"),
            ({"booster": "dart", "rate_drop": 0.5}, "dart"),
            ({"booster": "gblinear"}, "gblinear"),
            ({"multi_strategy": "multi_output_tree"}, "multi_output_tree"),
        ],
    )
    objective, labels = pick(
        rng,
        [
            *((f"reg:{name}", "number") for name in ("squarederror", "absoluteerror", "quantileerror")),
            *((name, "positive") for name in ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox")),
            *((name, "two classes") for name in ("binary:logistic", "binary:logistic", "binary:hinge")),
            *((name, "three classes") for name in ("multi:softprob", "multi:softmax")),
            ("reg:logistic", "share"),
            *(("reg:squarederror", "two numbers"),) * 2,
        ],
    )
    if unsafe == "multi_output_tree":
        objective, labels = "reg:squarederror", "two numbers"
    if unsafe == "gblinear":
        objective, labels = "reg:squarederror", "number"
    takes_categories = unsafe not in ("gblinear", "multi_output_tree", "missing") and "gamma" not in more
    table = draw_table(rng, PLAIN_KINDS + CATEGORY_KINDS if takes_categories else PLAIN_KINDS)
    options = {"n_estimators": 8, "objective": objective, "n_jobs": 1, "enable_categorical": takes_categories} | more
    is_constrained = rng.random() < 0.6 and unsafe not in ("gblinear", "multi_output_tree")
    options |= {} if unsafe == "gblinear" else {"max_depth": 3}
    options |= {"monotone_constraints": tuple(table.signs)} if is_constrained else {}
    options |= {"quantile_alpha": pick(rng, [0.5, [0.2, 0.8]])} if "quantile" in objective else {}
    X, y = table.X, table.labels(labels)
    fitting = {"eval_set": [(X[:40], y[:40][::-1])], "verbose": False} if "early_stopping_rounds" in more else {}
    if labels == "number" and "quantile" not in objective and rng.random() < 0.3:
        fitting["base_margin"] = rng.normal(size=N_ROWS)
    kind = xgboost.XGBClassifier if "classes" in labels else xgboost.XGBRegressor
    model = kind(**options).fit(X, y, **fitting)
    model.save_model(name := pick(rng, ["m.json", "m.ubj"]))
    loaded = kind()
    loaded.load_model(name)
    files = {name: answers_of(loaded)}
    if objective != "multi:softmax":
        booster = model.get_booster()
        booster.save_model("booster.json")
        files["booster.json"] = lambda rows: booster.predict(xgboost.DMatrix(rows, enable_categorical=True))
    return Drawn(table, model, answers_of(model), is_constrained, unsafe=unsafe, files=files)


def draw_catboost(rng):
    table = draw_table(rng, [*PLAIN_KINDS, "text", "text", "boolean as text", "codes"])
    texts = [name for name, kind in table.kinds.items() if kind not in PLAIN_KINDS]
    for name in texts:
        if table.kinds[name] == "text":  # it takes no gap there, so people give those a name
            table.X[name] = table.X[name].astype(object).fillna(pick(rng, ["", "nan", "missing"]))
    loss, labels = pick(
        rng,
        [
            *((name, "number") for name in ("RMSE", "RMSE", "MAE", "Huber:delta=1", "RMSEWithUncertainty")),
            ("MultiQuantile:alpha=0.2,0.8", "number"),
            *((name, "positive") for name in ("Poisson", "Tweedie:variance_power=1.5")),
            *((name, "two classes") for name in ("Logloss", "Logloss", "CrossEntropy")),
            ("MultiClass", "three classes"),
            ("MultiRMSE", "two numbers"),
        ],
    )
    more, unsafe = pick(
        rng,
        [
            ({}, None),
            ({"nan_mode": "Max"}, None),
            ({"one_hot_max_size": 9}, None),
            ({"ignored_features": ["paid up"]}, None),
            ({"use_best_model": True, "learning_rate": 0.9}, None),
            ({"grow_policy": "Depthwise"}, "Depthwise"),
        ],
    )
    is_constrained = rng.random() < 0.7 and not unsafe and loss in ("RMSE", "Logloss", "CrossEntropy", "Poisson")
    options = {"iterations": 6, "depth": 3, "learning_rate": 0.3, "loss_function": loss, "cat_features": texts}
    options |= {"verbose": 0, "thread_count": 1, "allow_writing_files": False} | more
    options |= {"monotone_constraints": {"debt": table.sign}} if is_constrained else {}
    X, y = table.X, table.labels(labels)
    if loss in ("Logloss", "MultiClass"):
        y = np.array(pick(rng, [["no", "yes", "z"], [3, 5, 8]]))[y]
    fitting = {"eval_set": (X[:40], y[:40][::-1])} if "use_best_model" in more else {}
    kind = catboost.CatBoostClassifier if "classes" in labels else catboost.CatBoostRegressor
    model = kind(**options).fit(X, y, **fitting)
    scale, bias = model.get_scale_and_bias()
    model.set_scale_and_bias(scale * pick(rng, [1, 1, 0.5, -1]), bias)
    if labels == "two classes" and rng.random() < 0.5:
        model.set_probability_threshold(0.4)
    form = pick(rng, ["cbm", "json"])
    model.save_model(f"m.{form}", format=form)
    loaded = kind().load_model(f"m.{form}", format=form)
    classes = loaded.predict if "classes" in labels else None
    files = {f"m.{form}": answers_of(loaded)}
    # Splits on categories are taken to be free of each other, so a fall among them may be one that no row has.
    return Drawn(table, model, answers_of(model), is_constrained, True, unsafe, files, classes, bool(texts))


def draw_scikit(rng):
    family = pick(
        rng, ["DecisionTree", "RandomForest", "ExtraTrees", "GradientBoosting", *["HistGradientBoosting"] * 2]
    )
    labels = pick(rng, ["number", "positive", "two classes", "two numbers"])
    is_constrained = rng.random() < 0.6 and family != "GradientBoosting" and labels != "two numbers"
    is_histogram = family == "HistGradientBoosting"
    has_gaps = is_histogram or (not is_constrained and family != "GradientBoosting")
    kinds = [*PLAIN_KINDS, *CATEGORY_KINDS] if is_histogram else ["boolean", "count"]
    table = draw_table(rng, kinds, has_gaps=has_gaps)
    options = {"max_depth": 3, "random_state": 0} | ({"monotonic_cst": table.signs} if is_constrained else {})
    unsafe = None
    if is_histogram:
        options |= {"max_iter": 6, "min_samples_leaf": 5, "early_stopping": bool(rng.integers(2))}
        options |= {"loss": pick(rng, ["poisson", "gamma"])} if labels == "positive" else {}
    elif family != "DecisionTree":
        options["n_estimators"] = 4
    if family == "GradientBoosting":
        options |= {"loss": pick(rng, ["log_loss", "exponential"] if "classes" in labels else ["huber", "quantile"])}
        if labels == "number" and rng.random() < 0.5:
            options["init"], unsafe = linear_model.LinearRegression(), "init"
    name = family + ("Classifier" if "classes" in labels else "Regressor")
    model = getattr(tree if family == "DecisionTree" else ensemble, name)(**options)
    if labels == "two numbers" and "Boosting" in family:
        model = MultiOutputRegressor(model)
    model.fit(table.X, table.labels(labels))
    if family == "GradientBoosting" and labels != "two numbers" and rng.random() < 0.4:
        model.learning_rate = -0.1
    return Drawn(table, model, answers_of(model), is_constrained, family != "GradientBoosting", unsafe)


def draw_onnx(rng):
    """Random stumps and small trees, as no converter is installed."""
    table = draw_table(rng, PLAIN_KINDS)
    debt = list(table.X).index("debt")
    option, unsafe = pick(
        rng,
        [
            *((name, None) for name in ("plain", "AVERAGE", "two targets", "classifier", "LOGISTIC", "double")),
            *(("BRANCH_GT", "BRANCH_GT"), ("MAX", "MAX"), ("Neg", "Neg"), ("whole", "INT64"), ("SOFTMAX", "SOFTMAX")),
        ],
    )
    n_targets = 2 if option in ("two targets", "SOFTMAX") else 1
    nodes = {name: [] for name in ("treeids", "nodeids", "featureids", "values", "modes")}
    leaves = {name: [] for name in ("treeids", "nodeids", "ids", "weights")}
    for number in range(3):
        nodes["treeids"] += [number] * 7
        nodes["nodeids"] += range(7)
        nodes["featureids"] += [int(pick(rng, [at for at in range(4) if at != debt])), debt, debt, 0, 0, 0, 0]
        nodes["values"] += [float(pick(rng, [0, 0.5, 1])), *(rng.integers(1, 8, 2) / 2), 0.0, 0.0, 0.0, 0.0]
        nodes["modes"] += [option if option == "BRANCH_GT" else pick(rng, ["BRANCH_LEQ", "BRANCH_LT"])] * 3
        nodes["modes"] += ["LEAF"] * 4
        for target in range(n_targets):
            weights = rng.normal(size=(2, 2))
            weights = np.sort(weights)[:, :: table.sign] if rng.random() < 0.85 else weights
            for name, values in zip(leaves, ([number] * 4, range(3, 7), [target] * 4, weights.ravel()), strict=True):
                leaves[name] += list(values)
    nodes |= {"truenodeids": [1, 3, 5, 0, 0, 0, 0] * 3, "falsenodeids": [2, 4, 6, 0, 0, 0, 0] * 3}
    nodes["missing_value_tracks_true"] = rng.integers(2, size=21).tolist()
    classifies = option in ("classifier", "LOGISTIC")
    given = {f"nodes_{name}": values for name, values in nodes.items()}
    given |= {f"{'class' if classifies else 'target'}_{name}": values for name, values in leaves.items()}
    given |= {"post_transform": option} if option in ("LOGISTIC", "SOFTMAX") else {}
    given |= {"aggregate_function": option} if option in ("AVERAGE", "MAX") else {}
    make_node, describe = onnx.helper.make_node, onnx.helper.make_tensor_value_info
    batch = pick(rng, [None, None, 1, 64])
    if classifies:
        given |= {"classlabels_strings": ["no", "yes"], "post_transform": "LOGISTIC"}
        steps = [make_node("TreeEnsembleClassifier", ["X"], ["label", "scores"], domain="ai.onnx.ml", **given)]
    else:
        steps = [
            make_node("TreeEnsembleRegressor", ["X"], ["scores"], domain="ai.onnx.ml", n_targets=n_targets, **given)
        ]
    element = {"double": onnx.TensorProto.DOUBLE, "whole": onnx.TensorProto.INT64}.get(option, onnx.TensorProto.FLOAT)
    steps.append(
        make_node("Neg", ["scores"], ["y"]) if option == "Neg" else make_node("Cast", ["scores"], ["y"], to=element)
    )

    def model_for(shape):
        outputs = [describe("y", element, [shape[0], None])]
        outputs += [describe("label", onnx.TensorProto.STRING, shape[:1])] if classifies else []
        graph = onnx.helper.make_graph(steps, "trees", [describe("X", onnx.TensorProto.FLOAT, shape)], outputs)
        versions = [onnx.helper.make_opsetid("ai.onnx.ml", 1), onnx.helper.make_opsetid("", 15)]
        return onnx.helper.make_model(graph, opset_imports=versions, ir_version=8)

    session = onnxruntime.InferenceSession(model_for([None, 4]).SerializeToString())

    def result(name):
        return lambda rows: session.run([name], {"X": rows.to_numpy(np.float32)})[0]

    model = model_for([batch, pick(rng, [4, "columns"])])
    onnx.save(model, "m.onnx")
    classes = result("label") if classifies else None
    return Drawn(table, model, result("y"), unsafe=unsafe, files={"m.onnx": result("y")}, classes=classes)


def as_columns(answers, *, classifies):
    """A column for each output. Of two classes, only the second counts."""
    answers = np.asarray(answers, float).reshape(len(answers), -1)
    return answers[:, -1:] if classifies and answers.shape[1] == 2 else answers


def grid_of(drawn):
    """Every mix of the other columns' values, each along `debt` without its codes, in the direction of the rise."""
    table = drawn.table
    along = np.r_[-20, CODE - 1, CODE + 1, -5, -4, -1, np.arange(-1, 20) / 4, 30]
    if table.special == ["0.."]:
        along = along[along >= 0]
    along = along[~np.isin(along, [code for code in table.special if code != "0.."])][:: table.sign]
    grid = None
    for name, cells in table.X.drop(columns="debt").items():
        values = cells.drop_duplicates()
        if cells.dtype == float and drawn.takes_gaps:
            values = pd.Series([*values.dropna(), np.nan], name=name)
        grid = values.to_frame() if grid is None else grid.merge(values, how="cross")
    return grid.merge(pd.DataFrame({"debt": along}), how="cross")[list(table.X)], len(along)


def falls_by_brute_force(drawn, answers, classifies):
    """For each output, whether it falls anywhere on the grid."""
    grid, n_along = grid_of(drawn)
    found = as_columns(answers(grid), classifies=classifies)
    steps = np.diff(found.reshape(-1, n_along, found.shape[1]), axis=1)
    return steps.min(axis=(0, 1)) < -1e-5 * np.abs(found).max(axis=0)


def check_counter_example(drawn, rows, answers, output, classifies):
    table = drawn.table
    rows = rows.set_axis(table.X.columns, axis=1)
    for name, cells in table.X.items():
        if isinstance(cells.dtype, pd.CategoricalDtype):
            rows[name] = rows[name].astype(object).astype(cells.dtype)
    debt = rows["debt"].to_numpy(float)
    assert not np.isin(debt, [code for code in table.special if code != "0.."]).any()
    assert table.special != ["0.."] or debt.min() >= 0
    assert len(rows.drop(columns="debt").drop_duplicates()) == 1
    found = as_columns(answers(rows), classifies=classifies)[:, output]
    assert np.diff(found)[0] * np.diff(debt)[0] * table.sign < 0


def check_proofs(drawn, model, rows, answers, unsafe):
    """The prover alone, so that sampling cannot hide a false proof. It gives each output's verdict."""
    table = drawn.table
    constraint = (Increasing if table.sign > 0 else Decreasing)("debt")
    target = AuditTarget(model, rows, [constraint], special={"debt": table.special} if table.special else None)
    prover = Prover(target, 20)
    falls = falls_by_brute_force(drawn, answers, target.is_classifier)
    assert len(target.each_output()) == len(falls)
    verdicts = []
    for output, name in enumerate(target.output_names or [None]):
        outcome = prover.decide(target.constraints[0], name)
        if unsafe:
            assert not outcome.is_proved and unsafe in outcome.how, outcome
        elif outcome.is_proved:
            assert not falls[output]
            assert bool(outcome.leaves_out) == bool(table.special)
        elif prover.witness:
            check_counter_example(drawn, prover.witness.rows, answers, output, target.is_classifier)
        else:  # a link may flatten a fall of the trees, as may rounding
            assert "no prediction there does" in outcome.how or (drawn.may_stay_open and "CatBoost" in outcome.how)
            assert drawn.may_stay_open or not falls[output]
        verdicts.append("proved" if outcome.is_proved else "refuted" if prover.witness else "not refuted")
    return verdicts


def check_audit(drawn, verdicts):
    """The whole audit may refute more than the prover does, but it proves the same."""
    table = drawn.table
    constraint = (Increasing if table.sign > 0 else Decreasing)("debt")
    special = {"debt": table.special} if table.special else None
    found = mt_bench.audit(drawn.model, table.X[:20], [constraint], special=special, n_copies=2)
    assert len(found) == len(verdicts)
    for output, (line, verdict) in enumerate(zip(found.itertuples(), verdicts, strict=True)):
        assert line.verdict == verdict or (verdict, line.verdict) == ("not refuted", "refuted")
        if line.verdict == "refuted":
            classifies = hasattr(drawn.model, "predict_proba") or drawn.classes is not None
            check_counter_example(drawn, pd.DataFrame(line.rows), drawn.answers, output, classifies)


def check_file(drawn, name, answers, predicted, has_shape):
    X = drawn.table.X
    is_named = name != "m.onnx"
    written = X.iloc[:, ::-1] if is_named else X
    added = predicted(name, written, "--summary-rows keep")  # the search for totals takes longer than all else
    probabilities = added.filter(like="probability_")
    classifies = not probabilities.empty
    expected = as_columns(answers(X), classifies=classifies)
    np.testing.assert_allclose(probabilities if classifies else added, expected, rtol=1e-5, atol=1e-6)
    if drawn.classes:
        assert added["prediction"].tolist() == np.ravel(drawn.classes(X)).tolist()
    model = open_model(name, allow_pickle=False)
    _, rows = read_inputs(model, Path("x.csv"), ReadingOptions(summary_rows="keep"))
    if name.endswith(("txt", "cbm")):
        check_declared(drawn, model, rows)
    if has_shape:
        is_forgotten = drawn.unsafe in ("pred_early_stop", "missing")  # files do not keep these
        check_proofs(drawn, model, rows, answers, None if is_forgotten else drawn.unsafe)


def check_declared(drawn, model, rows):
    expected = [(Increasing if drawn.table.sign > 0 else Decreasing)("debt")] if drawn.is_constrained else []
    assert declared_by(reader_of(import_model(model)), rows) == expected


def check(draw, seed, predicted):
    drawn = draw(np.random.default_rng(seed))
    has_shape = len(getattr(drawn.model, "classes_", ())) < 3
    verdicts = []
    check_declared(drawn, drawn.model, drawn.table.X)
    if has_shape:
        verdicts = check_proofs(drawn, drawn.model, drawn.table.X[:20], drawn.answers, drawn.unsafe)
        if seed % 4 == 0:
            check_audit(drawn, verdicts)
    for name, answers in drawn.files.items():
        check_file(drawn, name, answers, predicted, has_shape)
    return verdicts


def check_all(draw, seeds, predicted):
    verdicts = set()
    for seed in seeds:
        try:
            verdicts.update(check(draw, seed, predicted))
        except Exception as error:
            error.add_note(f"The seed was {seed}.")
            raise
    assert {"proved", "refuted"} <= verdicts


LIBRARIES = [draw_lightgbm, draw_xgboost, draw_catboost, draw_scikit, draw_onnx]


@pytest.mark.slow
@pytest.mark.parametrize("draw", LIBRARIES)
def test_drawn_models_agree_with_their_library_and_with_brute_force(draw, predicted):
    check_all(draw, range(16), predicted)


@pytest.mark.thorough
@pytest.mark.parametrize("first", range(16, 166, 50))
@pytest.mark.parametrize("draw", LIBRARIES)
def test_many_more_drawn_models(draw, first, predicted):
    check_all(draw, range(first, first + 50), predicted)
