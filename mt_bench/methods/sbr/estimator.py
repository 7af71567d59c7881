"""Semantic-based regularisation (Diligenti et al., 2017) with a Lagrangian dual (Fioretto et al., 2020)."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Sampling, Stencil
from mt_bench.constraints.augmentation import compile_stencils, peer_groups, random_rows
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.constraints.stencil import Units, chain, sort_with_anchor
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.dense import DenseEstimator
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import Support
from mt_bench.estimators.table import Report
from mt_bench.methods.sbr import settling
from mt_bench.methods.sbr.monitor import ViolationMonitor
from mt_bench.methods.sbr.penalised import Penalised, PopulationTerm
from mt_bench.models import dense
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.schema.encoder import Encoder
from mt_bench.training.data import TrainingData
from mt_bench.training.dense_inputs import Inputs
from mt_bench.training.stopping import EarlyStopping
from mt_bench.training.tensorflow.loop import Trainer

_PEERS = 15  # real rows that each anchor is compared with, under pairs="all"
# Relative to dual_rate. These multipliers fall as well as rise, and would swing at the full rate.
_DIDI_RATE, _BALANCE_RATE = 3e-3, 2e-2


@estimator_dataclass
class _SBR(DenseEstimator):
    support: ClassVar[Mapping[type[Constraint], Support]] = {Constraint: "encouraged"}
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
    activation: dense.Activation = "relu"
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
        if self.n_copies == 0 and self._shapes and (self.pairs != "all" or len(self._monotonic()) < len(self._shapes)):
            raise InputError(
                "n_copies=0 leaves nothing to compare, except for monotonicity with pairs='all'. Raise it."
            )

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        train, held = data.hold_out(self.validation_fraction, rng)
        arrays, constants, totals = self._training_arrays(encoder := self._new_encoder(data), train, rng)
        weights = self._initial_weights(encoder, data, rng)
        n_lambdas = max(len(self._shapes), 1) if self.per_constraint else 1
        multipliers = [np.zeros((size, data.per_class(data.targets[:1]).shape[1])) for size in totals.values()]
        cap = np.array(1e6 if self.penalty is None else self.penalty)
        rates = [
            *[self.learning_rate] * len(weights),
            -self.dual_rate if self.penalty is None else 0.0,
            *(-self.dual_rate * (_DIDI_RATE if term.summed else _BALANCE_RATE) for _, term in totals),
            0.0,
        ]
        new_trainer = functools.partial(
            Trainer,
            Penalised(self.activation, data.objective.for_graphs, tuple(term for _, term in totals)),
            rng=rng,
            batch_size=self.batch_size,
            constants=constants,
        )
        trainer = new_trainer(
            [*weights, np.full(n_lambdas, self.penalty or 0.0), *multipliers, cap],
            rates=rates,
            decays=[self.weight_decay] * len(weights) + [0.0] * (len(multipliers) + 2),
        )
        monitor = ViolationMonitor(data, self.schema_, self.constraints_, rng, apart=self.learns_states)
        held_inputs = encoder(self._seen(held))

        def judge(trainer: Trainer, statistics: Array, **more: float) -> tuple[float, float]:
            """Make the trainer's network the model, and report it. Return its merit and its population excess."""
            (loss, penalty), parameters = statistics, trainer.parameters
            self._keep(encoder, parameters[: len(weights)])
            duals = parameters[len(weights) : -1]
            held_loss = held.loss(dense.predict(self.weights_, held_inputs, self.activation))
            violation, excess = monitor.measure(self._scores)
            record = {"loss": loss, "penalty": penalty + excess, "lambda": max(float(abs(d).max()) for d in duals)}
            if n_lambdas > 1:
                record |= {f"lambda_{number}": float(value) for number, value in enumerate(duals[0])}
            report({**record, "holdout_loss": held_loss, **more})
            # The loss alone would pick an early epoch, from before the multipliers had grown.
            return held_loss + self.violation_weight * (violation + excess), excess

        stopping = EarlyStopping(weights, self.patience)
        for _ in range(self.max_epochs):
            if stopping.should_stop(judge(trainer, trainer.epoch(arrays))[0], self.weights_):
                break
        self._keep(encoder, stopping.best)
        if self._populations and self.penalty is None:
            rates[len(weights) :] = [0.0] * (len(multipliers) + 2)
            trainer = new_trainer([*stopping.best, *trainer.parameters[len(weights) :]], rates=rates)
            self._keep(encoder, self._settle(trainer, arrays, monitor, judge, rng))

    def _settle(
        self,
        trainer: Trainer,
        arrays: Mapping[str, Array],
        monitor: ViolationMonitor,
        judge: Callable[..., tuple[float, float]],
        rng: np.random.Generator,
    ) -> list[Array]:
        """Take ever smaller steps until the population bounds hold. Return the weights that came nearest."""
        nearest, least = self.weights_, monitor.measure(self._scores)[1]
        first = -len(monitor.totals) - 1
        duals = list(map(settling.Dual, monitor.totals, trainer.parameters[first:-1]))
        for number in range(self.n_settling):
            if not least:
                break
            parameters = trainer.parameters
            parameters[first:-1] = [d.multipliers(own, number) for d, own in zip(duals, monitor.counted, strict=True)]
            trainer.assign(parameters)
            rows = rng.permutation(len(arrays["weight"]))[: settling.BATCHES * self.batch_size]
            statistics = trainer.epoch({name: own[rows] for name, own in arrays.items()}, settling.rate_factor(number))
            if (excess := judge(trainer, statistics, settling=1.0)[1]) < least:
                nearest, least = self.weights_, excess
        return nearest

    def _training_arrays(
        self, encoder: Encoder, train: TrainingData, rng: np.random.Generator
    ) -> tuple[dict[str, Array], dict[str, Array], dict[tuple[int, PopulationTerm], int]]:
        """The per-row arrays and the constants that `Penalised` reads, and each population term's group count."""
        n_extra = self.n_random_rows if self._shapes else 0
        rows = self._seen(train)
        anchors = np.concatenate([rows, random_rows(rows, self.schema_, self._shapes, n_extra, rng)])
        labelled = np.pad(train.is_labelled, (0, n_extra))
        arrays = {
            "inputs": encoder(anchors),
            "targets": np.pad(np.nan_to_num(train.targets), [(0, n_extra), (0, 0)]),
            "labelled": labelled / labelled.mean(),
            "weight": np.pad(train.weights, (0, n_extra), constant_values=1.0),
        }
        constants: dict[str, Array] = {}
        if stencils := self._stencils(anchors, train.units, rng):
            self._add_stencils(encoder, stencils, anchors, arrays, constants)
        terms = {}
        for number, constraint in enumerate(self._populations):
            totals = train.totals(constraint, self.schema_)
            membership = np.eye(len(totals.sizes), dtype=np.float32)[totals.groups] * len(anchors) / totals.sizes
            arrays[f"membership{number}"] = np.pad(membership * totals.masses[:, None], [(0, n_extra), (0, 0)])
            constants |= {f"contrast{number}": totals.contrast, f"bound{number}": np.array(totals.bound)}
            if np.any(totals.offset):
                constants[f"offset{number}"] = np.asarray(totals.offset)
            terms[number, PopulationTerm(totals.summed, constraint.on_classes, train.threshold)] = len(totals.contrast)
        return arrays, constants, terms

    def _monotonic(self) -> list[tuple[int, Monotonic]]:
        return [(number, shape) for number, shape in enumerate(self._shapes) if isinstance(shape, Monotonic)]

    def _stencils(self, anchors: Array, units: Units, rng: np.random.Generator) -> list[tuple[int, Stencil]]:
        sampling = Sampling(self.n_copies, "ground" if self.pairs == "ground" else "every", rng, units=units)
        stencils = (
            compile_stencils(anchors, self.schema_, self._shapes, sampling, apart=self.learns_states)
            if self.n_copies
            else []
        )
        for number, constraint in self._monotonic() if self.pairs == "all" else []:
            position = self.schema_.position(constraint.feature)
            groups = peer_groups(anchors, position)
            sizes = np.bincount(groups)
            picks = (sizes.cumsum() - sizes)[groups, None] + rng.integers(
                sizes[groups, None], size=(len(groups), _PEERS)
            )
            along, slot = sort_with_anchor(anchors[:, position], anchors[np.argsort(groups)[picks], position])
            usable = (along >= constraint.domain[0]) & (along <= constraint.domain[1])
            usable &= ~self.schema_.columns[position].is_off_scale(along)
            stencils.append((number, chain({position: along}, along, slot, "every", constraint.sign, usable)))
        return stencils

    def _add_stencils(
        self,
        encoder: Encoder,
        stencils: list[tuple[int, Stencil]],
        anchors: Array,
        arrays: dict[str, Array],
        constants: dict[str, Array],
    ) -> None:
        width = max(stencil.terms.shape[1] for _, stencil in stencils)
        probes, coefficients, terms, owners, on_logit = [], [], [], [], list[bool]()
        for number, stencil in stencils:
            slots = encoder(stencil.rows(anchors).reshape(-1, anchors.shape[1]))
            probes.append(slots.reshape(len(anchors), stencil.n_slots, -1))
            padding = [(0, 0), (0, width - stencil.terms.shape[1])]
            coefficients.append(np.pad(stencil.weights * stencil.active[:, :, None], [(0, 0), *padding]).astype("f"))
            terms.append(np.pad(stencil.terms, padding) + len(on_logit))
            owners += [number if self.per_constraint else 0] * len(stencil.terms)
            on_logit += [self._shapes[number].on_logit] * stencil.n_slots
        arrays |= {"probes": np.concatenate(probes, axis=1), "coefficients": np.concatenate(coefficients, axis=1)}
        if any(np.any(stencil.limits) for _, stencil in stencils):
            arrays["limits"] = np.hstack([stencil.limits * stencil.active for _, stencil in stencils]).astype("f")
        constants["select"] = np.eye(len(on_logit))[:, np.concatenate(terms).ravel()]
        constants["owner"] = np.eye(len(self._shapes) if self.per_constraint else 1)[owners]
        constants["on_logit"] = np.array(on_logit)


@estimator_dataclass
class SBRRegressor(Regressor, _SBR):
    """A network trained on `loss + λ · mean violation`, with each anchor's probes in its batch.

    With `penalty=None`, λ starts at 0 and rises by Adam at `dual_rate`; a number fixes it. `per_constraint`
    keeps one λ for each shape constraint. The epoch kept is the one with the lowest held-out loss plus
    `violation_weight` times the violation on separate probes. If it misses a population bound and λ is free, up to
    `n_settling` short rounds of smaller steps follow.
    """


@estimator_dataclass
class SBRClassifier(Classifier, _SBR):
    """The classifier that matches `SBRRegressor`."""
