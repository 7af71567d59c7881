"""The compiled form of a population constraint."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.constraints.stencil import Units, sums_of_weights

_OUTPUTS = """
    Parameters
    ----------
    outputs : ndarray of shape (n_rows, n_outputs)
        The model's outputs: one column in regression, and otherwise one for each class.
"""


@dataclass(frozen=True)
class Totals:
    """A limit on the mean outputs of groups of real rows, as a `PopulationConstraint` compiles to.

    Let `means[g, k]` be the mean of output k over group g. The limit is on `gaps = contrast @ (means + offset)`.

    Parameters
    ----------
    name : str
        What messages call the constraint.
    groups : ndarray of shape (n_rows,)
        Each row's group, numbered from 0. Every number must occur.
    contrast : ndarray of shape (n_gaps, n_groups)
        The weights of the groups' means in each gap.
    bound : float
        The limit, in the user's units.
    summed : bool
        If True, the limit is `sum(abs(gaps)) <= bound`. Otherwise it is `gaps <= bound` in every entry.
    offset : float or ndarray of shape (n_groups, n_outputs), default=0.0
        What is added to the means.
    weights : ndarray of shape (n_rows,), default=None
        The rows' weights in the means, which must average 1. By default they are equal.
    of_labels : float, default=0.0
        The labels' own `value`, for a constraint whose figure is a ratio to that.

    Examples
    --------
    The second group's mean may exceed the first's by at most 5. Here it does by 8.

    >>> import numpy as np
    >>> from mt_bench.constraints import Totals
    >>> totals = Totals("gap", np.array([0, 0, 1]), np.array([[-1.0, 1.0]]), bound=5.0, summed=False)
    >>> totals.value(np.array([[1.0], [3.0], [10.0]]))
    8.0
    """

    name: str
    groups: Array
    contrast: Array
    bound: float
    summed: bool
    offset: Array | float = 0.0
    weights: Array | None = None
    of_labels: float = 0.0

    @property
    def masses(self) -> Array:
        """Each row's weight."""
        return np.ones(len(self.groups)) if self.weights is None else self.weights

    @property
    def sizes(self) -> Array:
        """Each group's total weight."""
        return np.bincount(self.groups, self.weights)

    @property
    def membership(self) -> sparse.csr_array:
        """A line for each group, which holds the weights of its rows."""
        return sparse.csr_array((self.masses, (self.groups, np.arange(len(self.groups)))))

    @shares_parameters(_OUTPUTS)
    def means(self, outputs: Array) -> Array:
        """Average the outputs over each group.

        Returns
        -------
        ndarray of shape (n_groups, n_outputs)
            The weighted means.
        """
        sums = [np.bincount(self.groups, column * self.masses) for column in outputs.T]
        return np.column_stack(sums) / self.sizes[:, None]

    @shares_parameters(_OUTPUTS)
    def gaps(self, outputs: Array) -> Array:
        """Apply the contrast to the groups' means.

        Returns
        -------
        ndarray of shape (n_gaps, n_outputs)
            The gaps.
        """
        return np.asarray(self.contrast @ (self.means(outputs) + self.offset))

    @shares_parameters(_OUTPUTS)
    def value(self, outputs: Array) -> float:
        """Compute the quantity that `bound` limits.

        Returns
        -------
        float
            The sum of the gaps' sizes if `summed`, and otherwise the largest gap.
        """
        gaps = self.gaps(outputs)
        return float(np.abs(gaps).sum() if self.summed else gaps.max())

    def on_targets(self, units: Units) -> "Totals":
        """Convert the limit to the scale that a method trains on.

        Parameters
        ----------
        units : Units
            How the targets relate to the user's labels.

        Returns
        -------
        Totals
            The same limit, for outputs on the scale of the targets.
        """
        origin = units.origin if sums_of_weights(self.contrast).any() else 0.0  # it cancels in a gap between groups
        offset = (origin + self.offset) / units.unit
        return replace(self, bound=self.bound / units.unit, offset=offset, of_labels=self.of_labels / units.unit)
