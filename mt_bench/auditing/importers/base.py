"""What is read from another library's model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.categories import category_codes
from mt_bench.constraints import Constraint
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.models.trees import Trees
from mt_bench.tables.header import require_column


class NoProofError(Exception):
    """The model has an option or a form that no proof is known to be sound for. The message names it."""


def require_known(what: str, names: Iterable[Any], known: Collection[Any]) -> None:
    """Allow only what is known to be safe. Anything else might change a prediction without showing in the trees."""
    for name in names:
        if name not in known:
            raise NoProofError(f"{what} {name}")


def several_labels_error() -> UnsupportedError:
    return UnsupportedError(
        "This classifier gives each row several labels. In Python, audit a function that returns their "
        "probabilities as columns."
    )


def first_line(error: BaseException) -> str:
    """Of another library's error, which may go on with a stack trace."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


@dataclass(frozen=True)
class Copy:
    """Trees whose sum one output of the model rises with. They read its inputs in order, with a category as its code.

    Any further inputs are flags that stand for splits which we cannot follow, and which may depend on `hidden` inputs.
    `flags` has their values for the rows that the copy was made with.
    """

    trees: Trees
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    takes_gaps: bool = True
    hidden: frozenset[int] = frozenset()
    flags: Array | None = None


def trees_of_output(trees: Trees, output: int) -> Trees:
    """What the trees add to one output. The nodes of the other outputs' trees become leaves of 0."""
    nodes = np.arange(len(trees.features))
    tree_of_node = np.searchsorted(trees.roots, nodes, side="right") - 1
    value_column = output - trees.first_outputs[tree_of_node]
    adds = (value_column >= 0) & (value_column < trees.values.shape[1])
    values = np.where(adds, trees.values[nodes, np.where(adds, value_column, 0)], 0.0)
    return replace(
        trees,
        first_outputs=np.zeros_like(trees.first_outputs),
        features=np.where(adds, trees.features, -1),
        values=values[:, None],
        baseline=np.zeros(1),
    )


def with_plain_codes(trees: Trees, categories: Mapping[int, Sequence[Any]]) -> dict[int, Sequence[Any]]:
    """An input of categories that has no list of them was given as their codes. One more stands for all others."""
    if trees.sets is None or trees.set_numbers is None:
        return dict(categories)
    codes = range(8 * trees.sets.shape[1])
    splits_on_sets = (trees.set_numbers >= 0) & (trees.features >= 0)
    positions = np.unique(trees.features[splits_on_sets]).tolist()
    return dict.fromkeys(positions, codes) | dict(categories)


def holds_codes(table: pd.DataFrame) -> bool:
    """Whether it was an array of numbers, in which a booster takes a category as its code."""
    is_named = any(isinstance(name, str) for name in table.columns)
    return not is_named and all(dtype.kind in "biuf" for dtype in table.dtypes)


def as_numbers(cells: pd.Series) -> Array:
    if cells.dtype.kind not in "mM":
        try:
            return np.asarray(cells.to_numpy(float, na_value=np.nan))
        except (TypeError, ValueError):
            pass
    raise InputError(f"The model takes numbers in the column {cells.name!r}. Code that column as it was in training.")


class Reader:
    """What we can read from one library's model. A subclass fills in what its library keeps."""

    classes: ClassVar[tuple[str, ...]] = ()  # as module.Class, without inner modules. A subclass may predict otherwise
    reads_absent_as_gap = False  # of the cells that a sparse matrix leaves out, which are otherwise 0
    refuses_unseen = False  # categories, which are otherwise gaps
    has_log_link = False  # whether it predicts e to the power of its trees' sum
    names: list[str] | None = None  # of its inputs
    may_be_unnamed = False  # whether its one name may be that of a matrix with one column, such as X
    n_inputs: int | None  # None if it does not say
    n_outputs = 1  # of a regressor
    labels: Sequence[Any] = ()  # of a classifier's classes
    threshold: float | None = None
    text_inputs: Collection[int] = ()  # the positions of those that it takes as text, with no list of categories
    constraints: Sequence[Constraint] = ()  # in our own form
    notes: Sequence[str] = ()  # for whoever uses its file

    def __init__(self, model: Any) -> None:
        self.model = model
        self.special: Mapping[str, Any] = {}

    def signs(self) -> Mapping[Any, int]:
        """The directions that it was trained under, by an input's number or name."""
        return {}

    @property
    def declares(self) -> bool:
        """Whether it remembers any constraint."""
        return any(self.signs().values()) or bool(self.constraints)

    def learn_categories(self, table: pd.DataFrame) -> None:
        """Take from the user's whole table what the model has not kept about its categories."""

    def categories(self, inputs: pd.DataFrame) -> dict[int, Sequence[Any]]:
        """For the inputs that have a list of categories, that list, in the order of their codes."""
        return {}

    def is_ordered(self, position: int) -> bool:
        """Whether it reads the codes of that input's categories as a scale."""
        return False

    def tells_apart(self, inputs: pd.DataFrame, position: int) -> Array:
        """For each row, whether the model is seen to know its text in one of the `text_inputs`."""
        return np.ones(len(inputs), bool)

    def copy(self, inputs: pd.DataFrame, output: int) -> Copy:
        """Raise NoProofError unless every option that bears on a prediction is known to be safe."""
        raise NotImplementedError

    def answers(self, inputs: pd.DataFrame) -> Array:
        """Numbers or probabilities. Only the reader of a `RawModel` is asked for them."""
        raise NotImplementedError

    def predicted_labels(self, inputs: pd.DataFrame) -> Array | None:
        """The classes, from a model that does not simply choose them by their probabilities."""
        return None

    def columns(self, table: pd.DataFrame) -> list[Any]:
        """Those of the table that are its inputs, in order."""
        is_named = all(isinstance(name, str) for name in table.columns)
        if self.names and is_named and not (self.may_be_unnamed and table.shape[1] == 1):
            return [require_column(name, list(table.columns)) for name in self.names]
        if self.n_inputs not in (None, table.shape[1]):
            raise InputError(
                f"The model takes {self.n_inputs} unnamed columns, but the table has {table.shape[1]}. Give just "
                "those, in the order of training; --target leaves one out."
            )
        return list(table.columns)

    def codes(self, cells: pd.Series, known: Sequence[Any]) -> Array:
        """Each cell's place among the `known` categories, and NaN for a gap or an unseen one."""
        codes = category_codes(cells, known)
        unseen = cells[np.isnan(codes) & cells.notna().to_numpy()]
        if self.refuses_unseen and len(unseen):
            raise InputError(
                f"The column {cells.name!r} has the category {unseen.iloc[0]!r}, which the model has not seen and its "
                "library refuses. Spell it exactly as in training, or leave the cell blank."
            )
        return codes

    def coded(self, inputs: pd.DataFrame) -> Array:
        """As numbers, with each category as its code."""
        categories = self.categories(inputs)
        columns = []
        for position, (_, cells) in enumerate(inputs.items()):
            if position in categories:
                columns.append(self.codes(cells, categories[position]))
            else:
                columns.append(as_numbers(cells))
        return np.column_stack(columns)
