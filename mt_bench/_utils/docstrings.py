"""Completing NumPy-style docstrings, so that a parameter is described once and `help()` shows it everywhere."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])

_HEADING = re.compile(r"(?m)^(\w[\w ]*)\n-{3,}\n")
_ORDER = ("", "Parameters", "Returns", "Attributes", "Raises", "See Also", "Notes", "References", "Examples")


def sections_of(docstring: str | None) -> dict[str, str]:
    """The text under each heading. The summary is under the empty one."""
    summary, *rest = _HEADING.split(inspect.cleandoc(docstring or ""))
    return {"": summary.strip()} | {title: text.strip("\n") for title, text in zip(rest[::2], rest[1::2], strict=True)}


def entries_of(docstring: str | None, title: str) -> dict[str, str]:
    """Each `name : type` of a section, with its indented description, by that name."""
    section = sections_of(docstring).get(title, "")
    entries = [entry.rstrip() for entry in re.split(r"\n(?=\S)", section) if entry.strip()]
    return {entry.split()[0].lstrip("*"): entry for entry in entries}


def complete_docstring(documented: Any, sources: Iterable[str | None]) -> None:
    """Add the entries that the docstring lacks: those of its signature's parameters, and all attributes.

    Where several of the `sources` describe a name, the first one counts.
    """
    parameters: dict[str, str] = {}
    attributes: dict[str, str] = {}
    for docstring in (documented.__doc__, *sources):
        for name, entry in entries_of(docstring, "Parameters").items():
            parameters.setdefault(name, entry)
        for name, entry in entries_of(docstring, "Attributes").items():
            attributes.setdefault(name, entry)
    signature = inspect.signature(documented).parameters
    sections = sections_of(documented.__doc__)
    sections["Parameters"] = "\n".join(parameters[name] for name in signature if name in parameters)
    sections["Attributes"] = "\n".join(attributes.values())
    titles = [title for title in dict.fromkeys([*_ORDER, *sections]) if sections.get(title)]
    documented.__doc__ = "\n\n".join(_with_heading(title, sections[title]) for title in titles)


def _with_heading(title: str, text: str) -> str:
    return f"{title}\n{'-' * len(title)}\n{text}" if title else text


def shares_parameters(*sources: str | None) -> Callable[[Documented], Documented]:
    """A decorator that completes a docstring from others."""

    def decorate(documented: Documented) -> Documented:
        complete_docstring(documented, sources)
        return documented

    return decorate
