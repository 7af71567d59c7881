"""The saved-model format: one line of JSON that gives the version, then a pickle."""

import json
import pickle
from pathlib import Path
from typing import Any

from mt_bench.errors import InputError
from mt_bench.files import atomic_path
from mt_bench.version import __version__

MODEL_FORMAT = 1


def save_model(model: Any, path: str | Path) -> None:
    """Write a fitted estimator to `path`, atomically."""
    header = {"mt_bench_model": MODEL_FORMAT, "written_by": __version__}
    with atomic_path(Path(path)) as temporary, temporary.open("wb") as file:
        file.write(json.dumps(header).encode() + b"\n")
        pickle.dump(model, file, protocol=5)


def load_model(path: str | Path) -> Any:
    """Read what `save_model` wrote. Like any pickle it can run code, so load only files that you trust."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot open the model {path}: {error.strerror}. Check the path.") from None
    with file:
        try:
            version = int(json.loads(file.readline(1000))["mt_bench_model"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is not an mt-bench model. Make one with `mt-bench fit`.") from None
        if version > MODEL_FORMAT:
            raise InputError(f"{path} has model format {version}, newer than this release reads. Upgrade mt-bench.")
        try:
            return pickle.load(file)
        except (pickle.UnpicklingError, EOFError) as error:
            raise InputError(f"{path} is damaged ({error}). Copy it again, or fit the model again.") from None
        except (AttributeError, ImportError) as error:
            raise InputError(f"{path} needs code that is not installed here ({error}). Install it first.") from None
