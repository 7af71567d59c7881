"""The model file. docs/reference/model-files.md describes it.

A file is a line of JSON with the version and a checksum of the rest, a line of JSON with the manifest, and the
arrays as an .npz archive. Format 4 has no arrays in runs, format 3 no rules, offsets or baselines, and format 2 an
earlier manifest. Format 1 is the first line and then a pickle.
"""

import hashlib
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mt_bench._utils import file_kinds
from mt_bench._utils.files import atomic_path, require_output_file
from mt_bench.constraints import Rule
from mt_bench.errors import InputError
from mt_bench.models.codec import Reader, Writer
from mt_bench.models.fitted import FittedModel, fitted_model
from mt_bench.version import __version__

MODEL_FORMAT = 5
# The manifest's entries, and the attributes of a fitted estimator that they hold. The commands need no others.
PARTS = {
    "by_name": "_by_name",
    "constraints": "constraints_",
    "reading": "origin_",
    "objective": "objective_",
    "classes": "classes_",
    "positive_is_first": "_positive_is_first",
    "threshold": "threshold",
    "favourable": "favourable",
    "offset": "offset_",
    "baseline": "baseline_",
    "model": "model_",
}
_PICKLE = "pickle"  # the archive's member that holds the foreign objects

Unpickle = Callable[[bytes], Any]


def write_file(path: Path, manifest: dict[str, Any], writer: Writer) -> list[str]:
    """Write a manifest that `writer` made, atomically. Return the names of the classes that needed a pickle."""
    require_output_file(path, kind=file_kinds.MODEL)
    members = {str(number): array for number, array in enumerate(writer.arrays)}
    foreign_classes = map(type, writer.foreign)
    pickled = list(dict.fromkeys(f"{kind.__module__}.{kind.__qualname__}" for kind in foreign_classes))
    if pickled:
        members[_PICKLE] = np.frombuffer(_pickled_without_rules(writer.foreign), np.uint8)
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **members)
    body = json.dumps({"pickled": pickled, **manifest}, allow_nan=False).encode() + b"\n" + archive.getvalue()
    header = {"mt_bench_model": MODEL_FORMAT, "written_by": __version__, "sha256": hashlib.sha256(body).hexdigest()}
    with atomic_path(path) as temporary:
        temporary.write_bytes(json.dumps(header).encode() + b"\n" + body)
    return pickled


def _pickled_without_rules(objects: list[Any]) -> bytes:
    """A rule keeps only its name here too, as its function may hold the training table."""
    import cloudpickle  # unlike pickle, it can hold a class that was defined in a plug-in's file

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Rule):
                return Rule, (value.name, None)
            return super().reducer_override(value)

    stream = io.BytesIO()
    Pickler(stream, protocol=5).dump(objects)
    return stream.getvalue()


def pickled_classes(path: Path) -> list[str]:
    """What a file that `write_file` has just written holds as a pickle."""
    with path.open("rb") as file:
        file.readline()
        return list(json.loads(file.readline())["pickled"])


@dataclass(frozen=True)
class Contents:
    """A file that was read and checked. Its manifest has either `whole`, a pickled object, or an estimator's parts."""

    manifest: dict[str, Any]
    reader: Reader

    def state(self) -> dict[str, Any]:
        """The attributes that the estimator predicts with."""
        self.reader.schema = self.reader.read(self.manifest["schema"])
        state = {"schema_": self.reader.schema}
        for key, attribute in PARTS.items():
            if key in self.manifest:
                state[attribute] = self.reader.read(self.manifest[key])
        return state


@contextmanager
def opened(path: Path, *, unpickle: Unpickle | None) -> Iterator[Contents]:
    """The contents of a model file. Whatever goes wrong in building the model from them is one InputError.

    Without a way to `unpickle`, a file that holds a pickle is refused.
    """
    try:
        with path.open("rb") as file:
            header = _header(file.readline(1000), path)
            body = file.read()
    except OSError as error:
        raise InputError(f"Cannot open the model {path}: {error.strerror}. Check the path.") from None
    try:
        if header["mt_bench_model"] == 1 and "sha256" not in header:
            yield _contents_of_format_1(body, path, unpickle)
        else:
            yield _contents(header, body, path, unpickle)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{path} needs code that is not installed here ({error}). Install it first.") from None
    except Exception as error:  # a pickle may raise anything
        cause = f"{type(error).__name__}: {error}"
        raise InputError(
            f"{path} is damaged, or needs other versions of the code that saved it ({cause}). "
            "Copy it again, or fit the model again."
        ) from None


def _header(line: bytes, path: Path) -> dict[str, Any]:
    try:
        header = json.loads(line)
        is_newer = header["mt_bench_model"] > MODEL_FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is not an mt-bench model, or is damaged. Make one with `mt-bench fit`. The commands also take the "
            "model files of LightGBM, XGBoost, CatBoost and ONNX."
        ) from None
    if is_newer:
        raise InputError(
            f"{path} has model format {header['mt_bench_model']}, newer than this release reads. Upgrade mt-bench."
        )
    return dict(header)


def _contents(header: dict[str, Any], body: bytes, path: Path, unpickle: Unpickle | None) -> Contents:
    if header["mt_bench_model"] < 2 or header.get("sha256") != hashlib.sha256(body).hexdigest():
        raise InputError(f"{path} is damaged: its checksum is wrong. Copy it again, or fit the model again.")
    text, _, archive = body.partition(b"\n")
    manifest = json.loads(text)
    if header["mt_bench_model"] == 2:
        _upgrade_from_format_2(manifest)
    with np.load(io.BytesIO(archive), allow_pickle=False) as members:
        arrays = [members[name] for name in members if name != _PICKLE]
        if not manifest["pickled"]:
            return Contents(manifest, Reader(arrays, []))
        if unpickle is None:
            raise _pickle_refusal(path, f"holds a pickle of {', '.join(manifest['pickled'])}")
        return Contents(manifest, Reader(arrays, unpickle(members[_PICKLE].tobytes())))


def _contents_of_format_1(body: bytes, path: Path, unpickle: Unpickle | None) -> Contents:
    if unpickle is None:
        raise _pickle_refusal(path, "is in model format 1, which is a pickle")
    manifest = {"whole": {"$": "pickled", "number": 0}}
    return Contents(manifest, Reader(arrays=[], foreign=[unpickle(body)]))


def _upgrade_from_format_2(manifest: dict[str, Any]) -> None:
    """Format 2 kept a classifier's threshold and favourable class in the entry `reading`."""
    for name in ("threshold", "favourable"):
        value = (manifest.get("reading") or {}).pop(name, None)
        if value is not None:
            manifest[name] = value


def _pickle_refusal(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} {reason}, and loading a pickle can run any code. "
        "If you trust the file, give --pickle, or allow_pickle=True in Python."
    )


def load_predictor(path: Path) -> FittedModel:
    """A saved regressor or classifier without its estimator, which takes longer to import than to use."""
    with opened(path, unpickle=None) as contents:
        if "objective" not in contents.manifest:
            name = contents.manifest["method"]["class"]
            raise InputError(f"{path} holds a {name}, which does not predict. Use it from Python.")
        return fitted_model(contents.state())
