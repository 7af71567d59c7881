"""What a logged model carries so that it loads where mt-bench is not installed: our code, and what that needs."""

import functools
import io
import platform
import zipfile
from collections.abc import Iterable
from importlib.metadata import packages_distributions, version
from pathlib import Path

import yaml

LOADER = "mt_bench_loader"  # the module that MLflow imports to load the model
CODE = "code"  # the folder that holds that module and our source
_REQUIREMENTS = (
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
_NOT_NEEDED_TO_PREDICT = ("cli", "workflows", "reporting", "tuning", "tasks", "auditing", "exporting")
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
    """Our source as one ZIP file, since copying hundreds of files for each model would take longer than many a fit."""
    package = Path(__file__).parents[1]
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(package.rglob("*.py")):
            if path.relative_to(package).parts[0] not in _NOT_NEEDED_TO_PREDICT:
                archive.writestr(path.relative_to(package.parent).as_posix(), path.read_bytes())
    return content.getvalue()


def _pinned_requirements(packages: frozenset[str]) -> list[str]:
    """Our own requirements and the distributions that provide `packages`, each at its installed version."""
    names = set(_REQUIREMENTS)
    if packages:
        distributions = packages_distributions()
        for package in packages:
            names.update(distributions.get(package, ()))
    return [f"{name}=={version(name)}" for name in sorted(names)]


@functools.cache
def _environment_files(packages: frozenset[str]) -> dict[str, str]:
    """The text of each file by its name. `pyfunc.save_model` would check them anew for each model, which is slow."""
    requirements = _pinned_requirements(packages)
    python = platform.python_version()
    conda = {
        "name": "mlflow-env",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": requirements}],
    }
    virtualenv = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    return {
        "conda.yaml": yaml.safe_dump(conda),
        "python_env.yaml": yaml.safe_dump(virtualenv),
        "requirements.txt": "\n".join(requirements),
    }


def write_bundle(folder: Path, pickled: Iterable[str]) -> None:
    """`pickled` names the classes of other libraries that the model holds, whose packages it needs as well."""
    packages = frozenset(name.partition(".")[0] for name in pickled) - {"mt_bench"}
    for file, text in _environment_files(packages).items():
        (folder / file).write_text(text)
    (folder / CODE).mkdir()
    (folder / CODE / f"{LOADER}.py").write_text(_LOADER_SOURCE)
    (folder / CODE / "mt_bench.zip").write_bytes(_code_archive())
