"""The package as it is installed, upgraded and set up."""

import os
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

import mt_bench

pytestmark = pytest.mark.slow

FIT = """
import mt_bench, sys
assert mt_bench.__file__.startswith(sys.argv[1])
model = mt_bench.MLPRegressor(hidden=(4,), max_epochs=3, random_state=0).fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 4.0])
print(model.predict([[1.5]])[0])
"""


@pytest.fixture
def installed(tmp_path):
    source, ignored = Path(mt_bench.__file__).parent, shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / "site" / "mt_bench", ignore=ignored)


def prediction(package, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(package.parent), **variables}
    done = subprocess.run([sys.executable, "-c", FIT, str(package)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return float(done.stdout)


def test_an_upgrade_of_what_a_kernel_imports_is_noticed_and_nothing_else_is_compiled_twice(installed):
    before, cached = prediction(installed), {path: path.stat().st_mtime for path in installed.rglob("*.nb[ic]")}
    assert cached
    assert prediction(installed) == before
    assert {path: path.stat().st_mtime for path in installed.rglob("*.nb[ic]")} == cached
    constants = installed / "training" / "adam.py"
    constants.write_text(constants.read_text().replace("EPSILON = 1e-7", "EPSILON = 1e-1"))
    assert prediction(installed) != before


def test_an_install_where_nothing_can_be_written_trains(installed, tmp_path):
    # Root may write anywhere, so files stand where the folders would have to be made.
    for folder in [installed, *(path for path in installed.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    assert 0 < prediction(installed, HOME=str(home), XDG_CACHE_HOME=str(home / "cache")) < 4


def write_wheel(folder, name, *requirements):
    with zipfile.ZipFile(path := folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1", "Provides-Extra: dev"]
        wheel.writestr(f"{name}-1.dist-info/METADATA", "\n".join([*metadata, *requirements]) + "\n")
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", "")
        wheel.writestr(f"{name}.py", "")
    return path


def test_the_makefile_installs_from_a_mirror_that_only_pip_knows(root, tmp_path):
    """The project here is a stand-in, whose one dependency exists only in the mirror."""
    (shelf := tmp_path / "mirror" / "mirrored").mkdir(parents=True)
    (shelf / "index.html").write_text(f'<a href="{write_wheel(shelf, "mirrored").name}">wheel</a>')
    own = write_wheel(tmp_path, "standin", "Requires-Dist: mirrored")
    Path("backend.py").write_text(
        textwrap.dedent(f"""
            import shutil
            def build_editable(folder, *_, **__):
                shutil.copy({str(own)!r}, folder)
                return {own.name!r}
            build_wheel = build_editable
        """)
    )
    Path("pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    Path("pip.conf").write_text(f"[global]\nindex-url = {shelf.parent.as_uri()}\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "MAKE"))}
    environment |= {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "UV_OFFLINE": "1"}
    command = ["make", "-f", root / "Makefile", "setup", f"PYTHON={sys.executable}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    subprocess.run([".venv/bin/python", "-c", "import mirrored"], check=True)
