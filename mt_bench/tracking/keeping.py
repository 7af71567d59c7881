"""Putting a newly trained model on disk before anything else can fail."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mt_bench._utils import interrupts
from mt_bench.errors import InputError
from mt_bench.estimators.storage import save_model


@contextmanager
def kept_on_disk(model: Any, wanted: Path | None, run_id: str) -> Iterator[Path | None]:
    """Save `model` for a block that logs it, and yield the file. Any error gets a note that says where the model is.

    Without a `wanted` path, or if that fails, a spare file is written in the working or else the temporary folder.
    The failure of `wanted` is raised after the block, so that MLflow has its chance too.
    """
    spare_name = f"mt-bench-{run_id}.mtb"
    saved = None
    failure = None
    try:
        with interrupts.held():
            spares = [Path(spare_name).absolute(), Path(tempfile.gettempdir(), spare_name)]
            for path in [wanted, *spares] if wanted else spares:
                try:
                    save_model(model, path)
                except (OSError, InputError) as error:
                    if path is wanted:
                        failure = error
                else:
                    saved = path
                    break
        yield saved
    except BaseException as error:
        error.add_note(f"The trained model is in {saved}" if saved else "The trained model could not be saved.")
        raise
    if failure:
        note = f"The trained model is in MLflow, under run {run_id}"
        failure.add_note(f"{note}, and in {saved}" if saved else note)
        raise failure
    if saved and saved is not wanted:
        saved.unlink()
