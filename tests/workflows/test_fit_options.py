"""An option of `TableSpec` means the same as a flag, as a keyword and as a key of a task file."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import mt_bench
from mt_bench._utils.docstrings import entries_of
from mt_bench.cli import main
from mt_bench.datasets.table_spec import TABLE_OPTIONS, Codes, Levels, Names, Number, Text
from mt_bench.datasets.task_file import read_task_file
from mt_bench.errors import InputError
from mt_bench.schema.special import as_special

# For each type of option: a flag's text, a keyword's value, a task file's text, and what all three mean.
FORMS = {
    Text: ("007", "007", "007", "007"),
    Names: ("a,2", ["a", 2], "[a, 2]", ("a", "2")),
    Number: ("0.25", 0.25, "0.25", 0.25),
    Levels: ("10%,0.9", [0.1, 0.9], "[0.1, 0.9]", (0.1, 0.9)),
    Codes: ("a=-7,-8", {"a": [-7, -8]}, "{a: [-7, -8]}", as_special({"a": [-7, -8]})),
}


@pytest.fixture
def specs(monkeypatch):
    """What `fit` goes on to read. It gets no further."""
    seen = []

    def read_table(spec, frame):
        seen.append(spec)
        raise InputError("far enough")

    monkeypatch.setattr("mt_bench.workflows.fit.table.read_table", read_table)
    return seen


@pytest.mark.parametrize("name", TABLE_OPTIONS)
def test_an_option_arrives_by_every_route(name, specs):
    declared = TABLE_OPTIONS[name]
    choices = declared.metadata["choices"]
    flag_text, keyword_value, file_text, expected = [choices[0]] * 4 if choices else FORMS[declared.type]
    main(["fit", "t.csv", "--target=y", f"--{name.replace('_', '-')}={flag_text}"])
    with pytest.raises(InputError, match="far enough"):
        mt_bench.fit("t.csv", "y", **{name: keyword_value})
    Path("t.yaml").write_text(f"data: t.csv\ntarget: y\n{name}: {file_text}")
    main(["fit", "t.yaml"])
    values = [getattr(spec, name) for spec in specs]
    assert [tuple(value) if isinstance(value, list) else value for value in values] == [expected] * 3


def test_a_flag_replaces_a_task_files_entry_but_adds_to_its_codes(specs):
    Path("t.yaml").write_text("{data: t.csv, target: y, ignore: a, weight: w, threshold: 0.3, special: {a: [-7]}}")
    main(["fit", "t.yaml", "--target=z", "--ignore=b", "--threshold=0", "--special=b=-9"])
    (spec,) = specs
    assert (spec.target, spec.ignore, spec.weight, spec.threshold) == ("z", ("b",), "w", 0)
    assert spec.special == read_task_file(Path("t.yaml")).special | as_special({"b": [-9]})


def test_every_keyword_is_documented():
    assert list(entries_of(mt_bench.fit.__doc__, "Parameters")) == list(inspect.signature(mt_bench.fit).parameters)


def test_the_flags_are_built_without_the_heavy_libraries():
    script = "import sys, mt_bench.cli.fit, mt_bench.cli.audit; print({'numpy', 'pandas'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
