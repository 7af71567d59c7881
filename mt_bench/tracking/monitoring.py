"""Logging what `monitor` found."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mt_bench._utils.words import escape_markdown
from mt_bench.tracking.describing import invitation
from mt_bench.tracking.parent import parent_run
from mt_bench.tracking.store import DESCRIPTION_TAG, Step, open_store

_LONGEST_NAME = 200


def log_monitoring(
    parameters: Mapping[str, Any], metrics: Mapping[str, float], sentences: Sequence[str], page: Path
) -> str:
    """Log one run, and return a line that says where to see it."""
    store = open_store()
    description = "\n\n".join(map(escape_markdown, sentences))
    with parent_run(store, "monitor", parameters) as parent:
        store.log(parent.run_id, [Step(0, _with_valid_names(metrics))], tags={DESCRIPTION_TAG: description})
        store.save_files(parent.run_id, [page])
        return invitation(store, parent.run_id)


def _with_valid_names(metrics: Mapping[str, float]) -> dict[str, float]:
    """A name may hold a column's, and MLflow takes few marks. Two that become alike are told apart."""
    valid: dict[str, float] = {}
    for name, value in metrics.items():
        folder, slash, rest = name.partition("/")
        name = (folder + slash + re.sub(r"[^\w -]", "_", rest))[:_LONGEST_NAME]
        while name in valid:
            name += "_"
        valid[name] = value
    return valid
