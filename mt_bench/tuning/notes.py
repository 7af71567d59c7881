"""The notes that optuna-dashboard shows on a study and on a trial."""

from collections.abc import Mapping

import optuna
from optuna_dashboard import get_note, save_note

from mt_bench._utils.words import escape_markdown
from mt_bench.tracking.describing import link
from mt_bench.tracking.store import Store

_END = "*mt-bench rewrites the text above this line.*"


def write_note(target: optuna.Study | optuna.Trial, lines: list[str], store: Store, runs: Mapping[str, str]) -> None:
    """The first line is set in bold, and empty ones are left out. What people have added to the note stays.

    `runs` has the id of each run that the note links to, under the words for it.
    """
    old_note = get_note(target)
    users_text = old_note.partition(_END)[2] if _END in old_note else f"\n\n{old_note}".rstrip()
    first, *rest = (escape_markdown(line) for line in lines if line)
    links = [f"[Open {words} in MLflow](<{link(store, run_id)}>)" for words, run_id in runs.items() if run_id]
    paragraphs = [f"**{first}**", *rest, " · ".join(links), _END]
    new_note = "\n\n".join(paragraphs) + users_text
    if new_note != old_note:
        save_note(target, new_note)
