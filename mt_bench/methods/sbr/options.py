"""The options of semantic-based regularisation: what they mean, and which values are refused."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from mt_bench.constraints import Constraint, Interactions
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.estimators.dense import DenseEstimator
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.support import SupportTable
from mt_bench.models.dense import Activation
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.training.data import TrainingData
from mt_bench.training.dense_inputs import Inputs


@estimator_dataclass
class SBROptions(DenseEstimator):
    """In these descriptions, λ is the factor on the mean violation in the network's loss.

    Parameters
    ----------
    penalty : float, optional
        A fixed λ, which also caps the multipliers of population constraints. By default λ starts at 0 and is learnt.
    dual_rate : float, default=1.0
        The rate at which Adam raises λ.
    per_constraint : bool, default=False
        Whether each shape constraint has a λ of its own.
    n_copies : int, default=5
        The number of probes for each row and shape constraint. A probe is an unlabelled copy of the row with other
        values in the constrained features.
    n_random_rows : int, default=0
        The number of further unlabelled rows, which are drawn from the constraints' bounds and get probes too.
    pairs : {"ground", "group", "all"}, default="group"
        What a probe is compared with: its own row, or that row's other probes too. Under monotonicity, "all" also
        compares each row with 15 of the rows that differ from it in the constrained feature alone.
    violation_weight : float, default=10.0
        The epoch that is kept has the lowest held-out loss plus this times the violation, which is measured on
        separate probes.
    n_settling : int, default=300
        If the kept epoch misses a population constraint's bound, up to this many rounds of eight batches follow,
        with ever smaller steps and with multipliers that are set from all training rows. There are none under a fixed
        `penalty`, or in the "thesis" profile.
    """

    support: ClassVar[SupportTable] = {Constraint: "encouraged", Interactions: "unsupported"}
    objectives = LOG_LINK

    constraints: Sequence[Constraint] | None = None
    penalty: float | None = None
    dual_rate: float = 1.0
    per_constraint: bool = False
    n_copies: int = 5
    n_random_rows: int = 0
    pairs: Literal["ground", "group", "all"] = "group"
    violation_weight: float = 10.0
    hidden: Sequence[int] = (128, 128)
    activation: Activation = "relu"
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    batch_size: int = 32
    max_epochs: int = 1000
    patience: int = 50
    validation_fraction: float = 0.2
    inputs: Inputs = "robust"
    n_settling: int = 300
    objective: str | None = None
    tweedie_power: float | None = None
    random_state: int | None = None

    def _check(self, data: TrainingData) -> None:
        super()._check(data)
        if self.penalty is not None:
            require_number("penalty", self.penalty, 0)
        require_number("dual_rate", self.dual_rate, 0, above=True)
        require_number("violation_weight", self.violation_weight, 0)
        require_number("validation_fraction", self.validation_fraction, 0, 0.9)
        require_number("n_copies", self.n_copies, 0, 1000, whole=True)
        require_number("n_random_rows", self.n_random_rows, 0, 10**7, whole=True)
        require_number("n_settling", self.n_settling, 0, 1000, whole=True)
        require_choice("per_constraint", self.per_constraint, (False, True))
        require_choice("pairs", self.pairs, ("ground", "group", "all"))
        only_monotonic = all(isinstance(shape, Monotonic) for shape in self._shapes)
        if self.n_copies == 0 and self._shapes and not (self.pairs == "all" and only_monotonic):
            raise InputError(
                "n_copies=0 leaves nothing to compare, except for monotonicity with pairs='all'. Raise it."
            )
