"""Estimators to model files, and back."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from mt_bench.estimators import earlier_releases
from mt_bench.estimators.stored_names import estimator_class, is_registered
from mt_bench.models.codec import ForeignObjectError, Reader, Writer
from mt_bench.models.file import PARTS, opened, write_file


def save_model(model: Any, path: str | Path) -> list[str]:
    """Write a fitted estimator to a model file, atomically.

    Our own methods are saved as data. What comes from elsewhere, such as a learner of your own, takes a pickle.

    Parameters
    ----------
    model : estimator
        The fitted estimator.
    path : str or Path
        The file to write. It may replace a model, but no other kind of file.

    Returns
    -------
    list of str
        The names of the classes that needed a pickle.

    Examples
    --------
    >>> from mt_bench import ConstantRegressor, save_model
    >>> save_model(ConstantRegressor().fit([[0], [1]], [2.0, 4.0]), "mean.mtb")
    []
    """
    writer = Writer(getattr(model, "schema_", None), lambda value: _as_parameter(value, writer))
    if not (is_registered(type(model)) and hasattr(model, "model_")):
        return write_file(Path(path), {"whole": writer.pickled(model)}, writer)
    state = vars(model)
    manifest = {"method": _described(model, writer), "schema": writer.fields(model.schema_)}
    writer.extend = lambda _: None  # an estimator inside the model is a fitted one, which only a pickle can hold
    manifest |= {key: writer.write(state[name]) for key, name in PARTS.items() if name in state}
    manifest["attributes"] = _other_attributes(model, writer)
    return write_file(Path(path), manifest, writer)


def load_model(path: str | Path, *, allow_pickle: bool = False) -> Any:
    """Read a model file of this or an earlier release.

    Parameters
    ----------
    path : str or Path
        What `save_model` or `mt-bench fit --model` wrote.
    allow_pickle : bool, default=False
        Whether to load a file that holds a pickle, as for a learner of your own or in model format 1. A pickle can
        run any code, so allow it only for a file that you trust. Any other file runs none.

    Returns
    -------
    estimator
        The fitted estimator.

    Examples
    --------
    >>> from mt_bench import ConstantRegressor, load_model, save_model
    >>> _ = save_model(ConstantRegressor().fit([[0], [1]], [2.0, 4.0]), "mean.mtb")
    >>> load_model("mean.mtb").predict([[5]]).tolist()
    [3.0]
    """
    with opened(Path(path), unpickle=earlier_releases.unpickle if allow_pickle else None) as contents:
        manifest = contents.manifest
        reader = contents.reader
        if "whole" in manifest:
            model = reader.read(manifest["whole"])
        else:
            reader.extensions = {"estimator": lambda node: _built(node, reader)}
            state = contents.state()
            model = _built(manifest["method"], reader)
            attributes = reader.read(manifest["attributes"])
            vars(model).update({name: value for name, value in attributes.items() if name.endswith("_")}, **state)
        earlier_releases.restore_class_options(model)
        return model


def _other_attributes(model: Any, writer: Writer) -> dict[str, Any]:
    """The fitted attributes that only inform, so that none of them is worth a pickle of its own."""
    writer.takes_foreign = False
    written = {}
    for name, value in vars(model).items():
        is_fitted_attribute = name.endswith("_") and not name.startswith("_")
        if is_fitted_attribute and name not in ("schema_", *PARTS.values(), *model._unsaved):
            with suppress(ForeignObjectError):
                written[name] = writer.write(value)
    return written


def _described(estimator: Any, writer: Writer) -> dict[str, Any]:
    return {"class": type(estimator).__name__, "parameters": writer.write(estimator.saved_parameters())}


def _as_parameter(value: Any, writer: Writer) -> dict[str, Any] | None:
    """One of our estimators, as the parameter of another. That is cloned before use, so its fit does not matter."""
    return {"$": "estimator", **_described(value, writer)} if is_registered(type(value)) else None


def _built(described: dict[str, Any], reader: Reader) -> Any:
    return estimator_class(described["class"])(**reader.read(described["parameters"]))
