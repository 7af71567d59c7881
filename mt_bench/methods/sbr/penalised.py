"""The loss of semantic-based regularisation: a supervised loss plus multipliers times violations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mt_bench._utils.arrays import Tensor
from mt_bench.models.dense import Activation
from mt_bench.training.tensorflow import dense
from mt_bench.training.tensorflow.backend import tensorflow
from mt_bench.training.tensorflow.loop import TensorLoss


@dataclass(frozen=True)
class PopulationTerm:
    summed: bool  # as in `Totals`
    on_classes: bool
    threshold: float | None = None  # from which the second of two classes is predicted


@dataclass(frozen=True)
class Penalised(TensorLoss):
    """The parameters are the network's, then λ, then a multiplier matrix for each population term, then their cap.

    The batch holds, besides `inputs`, `targets`, `labelled` and `weight`:
    `probes` (rows, slots, inputs), `coefficients` (rows, inequalities, terms) and any `limits`, with the constants
    `select` (slots, inequalities · terms), `owner` (inequalities, multipliers) and `on_logit` (slots);
    and for population term i, `membership{i}` (rows, groups), with the constants `contrast{i}`, `bound{i}`
    and any `offset{i}`.
    """

    activation: Activation
    objective: Any  # `Objective.for_graphs`
    populations: tuple[PopulationTerm, ...]
    n_statistics = 2
    padded = ("inputs", "probes")

    def loss(self, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        tf = tensorflow()
        n_network = len(parameters) - len(self.populations) - 2
        inputs, size = batch["inputs"], batch["inputs"].shape[0]
        if "probes" in batch:
            inputs = tf.concat([inputs, tf.reshape(batch["probes"], (-1, inputs.shape[1]))], axis=0)
        scores = dense.forward(parameters[:n_network], inputs, self.activation)
        losses = self.objective.tensor_losses(tf, scores[:size], batch["targets"])
        fit = tf.reduce_sum(batch["weight"] * batch["labelled"] * losses)
        present = tf.sign(batch["weight"])
        total, penalty = fit, tf.constant(0.0)
        if "probes" in batch:
            hinges = self._hinges(tf.reshape(scores[size:], (size, -1)), present, batch)
            total, penalty = total + tf.reduce_sum(parameters[n_network] * hinges), tf.reduce_mean(hinges)
        for number, term in enumerate(self.populations):
            gaps = self._gaps(term, number, scores[:size], present, batch)
            multipliers, bound = parameters[n_network + 1 + number], batch[f"bound{number}"]
            # The dual form of the hinge is linear in the gaps, so a mini-batch estimates it without bias.
            norm = tf.reduce_max(tf.abs(multipliers)) if term.summed else tf.reduce_sum(multipliers)
            total += tf.reduce_sum(multipliers * gaps) - bound * norm
        return total, [fit, penalty]

    def _hinges(self, scores: Tensor, present: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """The mean violation for each multiplier."""
        tf = tensorflow()
        outputs = self.objective.tensor_outputs(tf, scores)
        if self.objective.classifies:
            outputs = tf.where(batch["on_logit"] > 0, scores, outputs)
        coefficients = batch["coefficients"]
        # A product with a 0/1 matrix gathers the terms; XLA's scatter, a gather's gradient, is far slower.
        excess = tf.reduce_sum(tf.reshape(outputs @ batch["select"], coefficients.shape) * coefficients, axis=2)
        excess -= batch.get("limits", 0.0)
        active = tf.sign(tf.reduce_max(tf.abs(coefficients), axis=2))
        sums, counts = (present[None] @ values @ batch["owner"] for values in (tf.nn.relu(excess), active))
        return (sums / tf.maximum(counts, 1.0))[0]

    def _gaps(
        self, term: PopulationTerm, number: int, scores: Tensor, present: Tensor, batch: Mapping[str, Tensor]
    ) -> Tensor:
        tf = tensorflow()
        outputs = self.objective.tensor_per_class(tf, scores)
        if self.objective.classifies and term.on_classes:
            # Count the predicted classes, but let the gradient flow through the probabilities.
            if term.threshold is None:
                predicted = tf.argmax(outputs, axis=1)
            else:
                predicted = tf.cast(outputs[:, 1] >= term.threshold, tf.int64)
            outputs += tf.stop_gradient(tf.one_hot(predicted, outputs.shape[1]) - outputs)
        share = (present / tf.reduce_sum(present))[:, None]
        centre = tf.reduce_sum(share * outputs, axis=0, keepdims=True)  # centring removes most of the batch noise
        means = centre + tf.matmul(batch[f"membership{number}"], share * (outputs - centre), transpose_a=True)
        return batch[f"contrast{number}"] @ (means + batch.get(f"offset{number}", 0.0))

    def project(self, parameters: list[Tensor]) -> list[Tensor]:
        tf, cap, first = tensorflow(), parameters[-1], len(parameters) - len(self.populations) - 1
        clipped = [
            tf.clip_by_value(parameters[first + number], -cap if term.summed else 0.0, cap)
            for number, term in enumerate(self.populations)
        ]
        return [*parameters[:first], *clipped, cap]
