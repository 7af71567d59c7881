"""What a logged model carries so that it loads where mt-bench is not installed: our code, and what that needs."""

import functools
import io
import platform
import zipfile
from collections.abc import Iterable
from importlib.metadata import packages_distributions, version
from pathlib import Path

import yaml

LOADER, CODE = "mt_bench_loader", "code"
_NEEDED = (
    "beautifulsoup4",
    "cloudpickle",
    "mlflow",
    "narwhals",
    "numba",
    "numpy",
    "pandas",
    "pyarrow",
    "scikit-learn",
    "scipy",
)
_LEFT_OUT = ("cli", "workflows", "reporting", "tuning", "tasks", "auditing", "exporting")
_LOADER_SOURCE = '''"""Loads the model with the installed mt-bench, or else with the copy beside this file."""

import importlib.util
import sys
from pathlib import Path


def _load_pyfunc(path):
    if importlib.util.find_spec("mt_bench") is None:
        sys.path.append(str(Path(path).resolve().parents[1] / "code" / "mt_bench.zip"))
    from mt_bench.tracking.serving import _load_pyfunc

    return _load_pyfunc(path)
'''


@functools.cache
def _code_archive() -> bytes:
    """One file, as copying hundreds for each model would take longer than many a fit."""
    root = Path(__file__).parents[1]
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(root.rglob("*.py")):
            if path.relative_to(root).parts[0] not in _LEFT_OUT:
                archive.writestr(path.relative_to(root.parent).as_posix(), path.read_bytes())
    return content.getvalue()


@functools.cache
def _environment_files(packages: frozenset[str]) -> dict[str, str]:
    """Written out once. `pyfunc.save_model` checks them for each model, which takes longer than many a fit."""
    owners = packages_distributions() if packages else {}
    names = sorted({*_NEEDED, *(name for package in packages for name in owners.get(package, ()))})
    pins, python = [f"{name}=={version(name)}" for name in names], platform.python_version()
    conda = {
        "name": "mlflow-env",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": pins}],
    }
    virtual = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    files = {"conda.yaml": conda, "python_env.yaml": virtual}
    return {name: yaml.safe_dump(content) for name, content in files.items()} | {"requirements.txt": "\n".join(pins)}


def write_bundle(folder: Path, pickled: Iterable[str]) -> None:
    """`pickled` names the classes of other libraries that the model holds, whose packages it needs as well."""
    packages = frozenset(name.partition(".")[0] for name in pickled) - {"mt_bench"}
    for file, text in _environment_files(packages).items():
        (folder / file).write_text(text)
    (folder / CODE).mkdir()
    (folder / CODE / f"{LOADER}.py").write_text(_LOADER_SOURCE)
    (folder / CODE / "mt_bench.zip").write_bytes(_code_archive())
