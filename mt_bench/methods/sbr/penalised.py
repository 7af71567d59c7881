"""The loss of semantic-based regularisation: a supervised loss plus multipliers times violations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from scipy.special import logit

from mt_bench._utils.arrays import Tensor
from mt_bench.models.dense import Activation
from mt_bench.training.tensorflow import dense
from mt_bench.training.tensorflow.backend import tensorflow
from mt_bench.training.tensorflow.loop import TensorLoss


class Variables(NamedTuple):
    """The trainer's flat list of parameters, by name. Their rates and their decays have the same layout."""

    network: list[Any]
    lambdas: Any  # the multipliers of the shape constraints
    multipliers: list[Any]  # a matrix for each population constraint
    cap: Any  # on the size of those

    @classmethod
    def of(cls, flat: Sequence[Any], n_populations: int) -> "Variables":
        n_network = len(flat) - n_populations - 2
        return cls(list(flat[:n_network]), flat[n_network], list(flat[n_network + 1 : -1]), flat[-1])

    def flat(self) -> list[Any]:
        return [*self.network, self.lambdas, *self.multipliers, self.cap]


@dataclass(frozen=True)
class PopulationTerm:
    summed: bool  # as in `Totals`
    on_classes: bool
    threshold: float | None = None  # from which the second of two classes is predicted
    sharpness: float = 1.0  # of the probabilities whose gradient stands in for that of the predicted classes


@dataclass(frozen=True)
class Penalised(TensorLoss):
    """Its parameters are `Variables`, and `batches.TrainingArrays` describes what a batch holds."""

    activation: Activation
    objective: Any  # `Objective.for_graphs`
    populations: tuple[PopulationTerm, ...]
    n_statistics = 2
    padded = ("inputs", "probes")

    def loss(self, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        tf = tensorflow()
        variables = Variables.of(parameters, len(self.populations))
        inputs = batch["inputs"]
        n_rows = inputs.shape[0]
        if "probes" in batch:
            inputs = tf.concat([inputs, tf.reshape(batch["probes"], (-1, inputs.shape[1]))], axis=0)
        scores = dense.forward(variables.network, inputs, self.activation)
        row_losses = self.objective.tensor_losses(tf, scores[:n_rows], batch["targets"])
        supervised = tf.reduce_sum(batch["weight"] * batch["labelled"] * row_losses)
        is_present = tf.sign(batch["weight"])  # rows that only pad the batch have no weight

        total = supervised
        mean_violation = tf.constant(0.0)
        if "probes" in batch:
            violations = self._violations(tf.reshape(scores[n_rows:], (n_rows, -1)), is_present, batch)
            total += tf.reduce_sum(variables.lambdas * violations)
            mean_violation = tf.reduce_mean(violations)
        for number, (term, multipliers) in enumerate(zip(self.populations, variables.multipliers, strict=True)):
            gaps = self._gaps(term, number, scores[:n_rows], is_present, batch)
            # The dual form of the hinge is linear in the gaps, so a mini-batch estimates it without bias.
            norm = tf.reduce_max(tf.abs(multipliers)) if term.summed else tf.reduce_sum(multipliers)
            total += tf.reduce_sum(multipliers * gaps) - batch[f"bound{number}"] * norm
        return total, [supervised, mean_violation]

    def _violations(self, probe_scores: Tensor, is_present: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """The mean violation for each λ."""
        tf = tensorflow()
        outputs = self.objective.tensor_outputs(tf, probe_scores)
        if self.objective.classifies or self.objective.has_log_link:
            outputs = tf.where(batch["on_scores"] > 0, probe_scores, outputs)
        coefficients = batch["coefficients"]
        # A product with a 0/1 matrix gathers the terms; XLA's scatter, a gather's gradient, is far slower.
        terms = tf.reshape(outputs @ batch["select"], coefficients.shape)
        excess = tf.reduce_sum(terms * coefficients, axis=2) - batch.get("limits", 0.0)
        is_active = tf.sign(tf.reduce_max(tf.abs(coefficients), axis=2))
        sums = is_present[None] @ tf.nn.relu(excess) @ batch["owner"]
        counts = is_present[None] @ is_active @ batch["owner"]
        return (sums / tf.maximum(counts, 1.0))[0]

    def _gaps(
        self, term: PopulationTerm, number: int, scores: Tensor, is_present: Tensor, batch: Mapping[str, Tensor]
    ) -> Tensor:
        """The batch's estimate of the contrasts between group means that a population constraint bounds."""
        tf = tensorflow()
        outputs = self.objective.tensor_per_class(tf, scores)
        if self.objective.classifies and term.on_classes:
            # Count the predicted classes, but let the gradient flow through the probabilities.
            if term.threshold is None:
                predicted = tf.argmax(outputs, axis=1)
            else:
                predicted = tf.cast(outputs[:, 1] >= term.threshold, tf.int64)
            if term.sharpness != 1:  # so that the gradient goes to the rows that are about to change their class
                at_threshold = float(logit(min(term.threshold or 0.5, 1 - 1e-6)))
                outputs = self.objective.tensor_per_class(tf, term.sharpness * (scores - at_threshold))
            outputs += tf.stop_gradient(tf.one_hot(predicted, outputs.shape[1]) - outputs)
        shares = (is_present / tf.reduce_sum(is_present))[:, None]
        centre = tf.reduce_sum(shares * outputs, axis=0, keepdims=True)  # centring removes most of the batch noise
        contrast = batch[f"contrast{number}"]
        of_rows = tf.gather(contrast, tf.cast(batch[f"group{number}"], tf.int32), axis=1) * batch[f"mass{number}"]
        of_centre = tf.reduce_sum(contrast, axis=1, keepdims=True) * centre
        return of_rows @ (shares * (outputs - centre)) + of_centre + batch.get(f"offset{number}", 0.0)

    def project(self, parameters: list[Tensor]) -> list[Tensor]:
        variables = Variables.of(parameters, len(self.populations))
        clipped = [
            tensorflow().clip_by_value(multipliers, -variables.cap if term.summed else 0.0, variables.cap)
            for term, multipliers in zip(self.populations, variables.multipliers, strict=True)
        ]
        return variables._replace(multipliers=clipped).flat()
