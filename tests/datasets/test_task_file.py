from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mt_bench import constraints as c
from mt_bench.datasets.table_task import read_table
from mt_bench.datasets.task_file import MAX_TASK_FILE_BYTES, load_task_file, read_task_file
from mt_bench.errors import InputError


@pytest.fixture(autouse=True)
def table(scratch_folder):
    rng = np.random.default_rng(0)
    Path("sub").mkdir()
    columns = {"a": rng.random(40), "no": rng.random(40), "code": ["007", "010"] * 20, "part": [*"tttv"] * 10}
    pd.DataFrame({**columns, "y": [None, *rng.random(39)]}).to_csv("sub/t.csv", index=False)


def task_file(text, start="version: 1\ndata: t.csv\ntarget: Y\n"):
    Path("sub/mine.yaml").write_text(start + text, encoding="utf-8")
    return Path("sub/mine.yaml")


def test_the_task_takes_its_name_and_data_from_beside_the_file():
    task = load_task_file(task_file("features: [A, no]\nsplit: {test_size: 0.25}\nconstraints: [increasing: NO]"))
    split = task.load()
    assert (task.name, task.problem, task.constraints) == ("mine", "regression", (c.Increasing("no"),))
    assert (split.X_train.shape, split.X_test.shape, split.y_train.isna().sum()) == ((30, 2), (10, 2), 1)
    assert load_task_file(task_file("name: other")).name == "other"


def test_a_split_by_column():
    split = load_task_file(task_file("split: {column: part, test: v}")).load()
    assert "part" not in split.X_train
    assert split.X_test["a"].tolist() == pytest.approx(pd.read_csv("sub/t.csv").query("part == 'v'")["a"].tolist())


@pytest.mark.parametrize("split", ["{}", "{column: part, test: v}", "{time: a}"])
def test_each_test_row_knows_its_line_though_its_features_are_not_unique(split):
    lines = Path("sub/t.csv").read_text().splitlines()
    lines[20:20] = ["", ""]
    Path("sub/t.csv").write_text("\n".join(lines))
    table = read_table(read_task_file(task_file(f"features: [code]\nsplit: {split}")))
    labels_on_those_lines = [float(lines[number - 1].split(",")[-1]) for number in table.test_lines]
    assert labels_on_those_lines == pytest.approx(table.split.y_test.tolist())


def test_every_kind_of_constraint_can_be_written():
    written = {
        "increasing: {feature: a, bounds: [1, 1e3], log: yes}": c.Increasing("a", (1, 1000), log=True),
        "decreasing: {feature: d, within: [1970-01-11, null]}": c.Decreasing("d", within=(10, None)),
        "ordered: {feature: code, order: [007, 010, no]}": c.Ordered("code", [("007", "010"), ("010", "no")]),
        "ordered: {feature: code, pairs: [[x, y]]}": c.Ordered("code", [("x", "y")]),
        "concave: {feature: a, scale: logit}": c.Concave("a", scale="logit"),
        "convex: a": c.Convex("a"),
        "peak: a": c.Peak("a"),
        "valley: {feature: d, at: 2024-06-30}": c.Valley("d", "2024-06-30"),
        "interactions: [[a, b], [a, code]]": c.Interactions([("a", "b"), ("a", "code")]),
        "monotonic_dominance: [a, b]": c.MonotonicDominance("a", "b"),
        "range_dominance: {weak: a, strong: b, bounds: [[0, 1], ~]}": c.RangeDominance("b", "a", bounds=((0, 1), None)),
        "edgeworth: [a, b]": c.Edgeworth("a", "b"),
        "trapezoid: {main: a, conditional: b}": c.Trapezoid("a", "b"),
        "joint_monotonic: [a, b]": c.JointMonotonic("a", "b"),
        "didi: {protected: code, ratio: 0.5}": c.DIDI("code", 0.5),
        "didi: [code, b]": c.DIDI(("code", "b")),
        "gedi: {protected: a, degree: 3}": c.GeDI("a", 3),
        "equal_opportunity: {protected: code, among: negative}": c.EqualOpportunity("code", among="negative"),
        "equalized_odds: [code, b]": c.EqualizedOdds(("code", "b")),
        "slope: {feature: a, low: -2, high: 0.5}": c.Slope("a", -2, 0.5),
        "bounded: [0, null]": c.Bounded(0),
        "bounded: {high: 1e3}": c.Bounded(high=1000),
        "class_balance": c.ClassBalance(),
    }
    spec = read_task_file(task_file("constraints:\n" + "".join(f"  - {line}\n" for line in written)))
    assert spec.constraints == tuple(written.values())
    assert {type(constraint) for constraint in spec.constraints} == set(c.KINDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("constraint: []", "Did you mean 'constraints'"),
        ("reading: {decimals: comma}", "Did you mean 'decimal'"),
        ("reading: {header_row: first}", "`header_row` in `reading` cannot be 'first'"),
        ("constraints: [incresing: a]", "Did you mean 'increasing'"),
        ("constraints: [increasing: {feature: a, bound: [0, 1]}]", "Did you mean 'bounds'"),
        ("constraints: [increasing: {feature: a, bounds: [1, 0]}]", "rising order"),
        ("constraints: [increasing: [a, no]]", "one entry for each"),
        ("constraints: [edgeworth: a]", "`b` is missing"),
        ("constraints: {increasing: a}", "must be a list"),
        ("constraints: [increasing: a, decreasing: a]", "contradict"),
        ("constraints: [increasing: y]", "it is the target"),
        ("features: [no]\nconstraints: [increasing: a]", "not among the features"),
        ("split: {column: part}", "both `column` and `test`"),
        ("split: {column: part, test: test}", "Choose from: t, v"),
        ("target: a", "'target' is repeated in line 4"),
        ("features: &f [a]\nignore: *f", "Aliases"),
        ("features: [a", "not valid YAML"),
        pytest.param("features: " + "[" * 600, "not valid YAML", id="deep"),
        pytest.param("#" * MAX_TASK_FILE_BYTES, "over the limit", id="large"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        load_task_file(task_file(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "Expected `key: value`"), ("data: t.csv", "`target` is missing"), ("version: 2\nnew: 1", "Upgrade")],
)
def test_incomplete_and_newer_files(text, message):
    with pytest.raises(InputError, match=message):
        load_task_file(task_file(text, start=""))


def test_python_tags_build_no_objects():
    with pytest.raises(InputError, match="`name`"):
        read_task_file(task_file("name: !!python/object/apply:pathlib.Path [x]"))
