"""One module for each dataset. A wheel holds them here; a checkout keeps them in its top-level tasks/ folder."""

from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
if (_ROOT / "MLproject").is_file():
    __path__.append(str(_ROOT / "tasks"))
