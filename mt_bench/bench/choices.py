"""The methods that a user asks for, each under the label that it has in the results."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from mt_bench._utils import user_code
from mt_bench.errors import InputError
from mt_bench.estimators.method import Parameters
from mt_bench.estimators.registry import built_in, find_method


@dataclass(frozen=True)
class Choice:
    """`source` finds the method in any process, and `name` is the method's own.

    `implied` has the parameters that the label fixes, as mt-0.1 fixes alpha.
    """

    source: str
    name: str
    label: str
    implied: Parameters = field(default_factory=dict)


def split_variant(text: str) -> tuple[str, str]:
    """`mt@gentle` as "mt" and "@gentle". An @ in a plug-in's path is part of the path."""
    match = re.fullmatch(r"(.*?)(@[^:/\\]*)?", text, re.DOTALL)
    assert match is not None
    base, variant = match.groups(default="")
    if variant and not re.fullmatch(r"@[A-Za-z0-9][\w.-]*", variant, re.ASCII):
        raise InputError(f"A variant's name is letters, digits, _, . and -, as in mt@gentle, not {text!r}.")
    if user_code.is_reference(base):
        base = user_code.anchored(base)
    return base, variant


def choose(text: str, profile: str = "standard") -> list[Choice]:
    """What one entry of `--methods` stands for. Under `thesis`, a method's own name means all its variants."""
    base, variant = split_variant(text)
    method = find_method(base)
    if base in method.variants:
        return [Choice(method.name, method.name, base + variant, dict(method.variants[base]))]
    if profile == "thesis" and method.variants and not variant:
        return [Choice(base, base, label, dict(implied)) for label, implied in method.variants.items()]
    if user_code.is_reference(base) and built_in(method.name):
        raise InputError(f"{text} would be called {method.name}, like a built-in method. Give the class another name.")
    return [Choice(base, method.name, method.name + variant)]


def choose_all(texts: Iterable[str], profile: str) -> list[Choice]:
    """The choices of all entries of `--methods`, once each."""
    choices = [choice for text in texts for choice in choose(text, profile)]
    by_label: dict[str, Choice] = {}
    for choice in choices:
        first = by_label.setdefault(choice.label, choice)
        if first != choice:
            raise InputError(
                f"{first.source} and {choice.source} would both be called {choice.label}. "
                f"Give one a variant's name, such as {choice.source}@other."
            )
    return list(by_label.values())
