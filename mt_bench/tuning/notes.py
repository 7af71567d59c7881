"""The notes that optuna-dashboard shows on a study and on a trial."""

import optuna
from optuna_dashboard import get_note, save_note

from mt_bench._utils.words import escape_markdown
from mt_bench.tracking.describing import link
from mt_bench.tracking.store import Store

_END = "*mt-bench rewrites the text above this line.*"


def write_note(subject: optuna.Study | optuna.Trial, lines: list[str], store: Store, run_id: str) -> None:
    """The first line is set in bold. What people have added to the note stays."""
    before = get_note(subject)
    first, *rest = (escape_markdown(line) for line in lines if line)
    theirs = before.partition(_END)[2] if _END in before else f"\n\n{before}".rstrip()
    body = "\n\n".join([f"**{first}**", *rest, f"[Open its run in MLflow](<{link(store, run_id)}>)", _END]) + theirs
    if body != before:
        save_note(subject, body)
