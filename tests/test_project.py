"""The project's files agree with each other and with the code."""

import re
import shlex
import subprocess
import sys
import tomllib
import zipfile

import numpy as np
import pytest
import yaml

import mt_bench
from mt_bench._utils.words import markdown_table
from mt_bench.cli import main
from mt_bench.estimators.plugins import plugin_method
from mt_bench.reporting.tables import support_table


def test_conda_yaml_and_pyproject_list_the_same_dependencies_and_conda_has_dask(root):
    conda = yaml.safe_load((root / "conda.yaml").read_text())["dependencies"]
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    assert conda[-1]["pip"] == project["dependencies"] + project["optional-dependencies"]["dask"]


@pytest.mark.parametrize("name", ["main", "tune", "study", "report", "fit"])
def test_every_mlproject_parameter_reaches_a_flag(name, root, capsys):
    entry = yaml.safe_load((root / "MLproject").read_text())["entry_points"][name]
    assert set(re.findall(r"{(\w+)}", entry["command"])) == set(entry["parameters"])
    words = shlex.split(entry["command"])
    with pytest.raises(SystemExit):
        main([words[words.index("mt_bench") + 1], "--help"])
    assert set(re.findall(r"--[\w-]+", entry["command"])) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


def test_the_docs_and_the_list_command_show_the_codes_support_table(root, capsys):
    assert markdown_table(support_table()) in (root / "docs" / "reference" / "support.md").read_text()
    assert main(["list"]) == 0
    assert re.search(
        r"(?m)^ *umnn +Increasing, Decreasing, Ordered, Concave, Convex, Bounded *$", capsys.readouterr().out
    )


def test_links_between_pages_lead_somewhere(root):
    pages = [*root.glob("*.md"), *root.glob("docs/**/*.md"), *root.glob("reports/**/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_pages_that_the_source_names_exist(root):
    sources = [
        path for folder in ("mt_bench", "tasks", "benchmarks", "examples") for path in root.glob(f"{folder}/**/*.py")
    ]
    named = {page for path in sources for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert [page for page in sorted(named) if not (root / page).exists()] == []


def test_every_public_name_imports():
    assert all(getattr(mt_bench, name) for name in mt_bench.__all__)


@pytest.mark.slow
def test_the_wheel_holds_the_tasks_inside_the_package(root, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist() if ".dist-info" not in name} == {"mt_bench"}
        wheel.extractall(tmp_path)
    script = "import mt_bench.tasks.synthetic as task; print(task.__file__)"
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert found.strip() == str(tmp_path / "mt_bench" / "tasks" / "synthetic.py")


def test_the_examples_of_extending_work(root):
    names = {"__name__": "builtins"}
    for block in re.findall(r"```python\n(.*?)```", (root / "docs" / "extending.md").read_text(), re.DOTALL):
        exec(block, names)
    (task,) = names["TASKS"]
    split, doubling = task.load(), [names["DoublingHelps"]("dose")]
    isotonic = names["METHOD"].build("regression", task.constraints, {}, 0).fit(split.X_train, split.y_train)
    plugged = plugin_method("Mine", [names["Mine"]], "mine.py:Mine").build("regression", task.constraints, {}, 0)
    assert mt_bench.audit(plugged.fit(split.X_train, split.y_train), split.X_test).max_violation[0] == 0
    logged = names["LogTrees"](random_state=0).fit(split.X_train, np.exp(split.y_train)).predict(split.X_test)
    plain = mt_bench.TreesRegressor(random_state=0).fit(split.X_train, split.y_train).predict(split.X_test)
    np.testing.assert_allclose(np.log(logged), plain, atol=1e-6)
    assert isotonic.score(split.X_test, split.y_test) > 0.7
    assert mt_bench.audit(isotonic, split.X_test, doubling).max_violation[0] == 0
    free, taught = (
        mt_bench.MovingTargetsRegressor("linear", constraints=doubling, n_iter=n).fit(split.X_train, -split.y_train)
        for n in (0, 10)
    )
    assert (
        mt_bench.audit(taught, split.X_test).avg_violation[0] < mt_bench.audit(free, split.X_test).avg_violation[0] / 3
    )
