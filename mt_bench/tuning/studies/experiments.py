"""The thesis's four factorial experiments, and the conclusions that it drew from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Expectation = Literal["better", "no worse", "same", "different"]

STUDIED_METHOD = "mt"  # the method whose options the factors are


@dataclass(frozen=True)
class Factor:
    """`levels` maps each level's name to the parameters that it sets."""

    name: str
    levels: Mapping[str, Mapping[str, Any]]
    classes_only: bool = False

    @classmethod
    def of(cls, name: str, *values: Any) -> "Factor":
        return cls(name, {str(value): {name: value} for value in values})


@dataclass(frozen=True)
class Claim:
    """On `outcome`, the levels in `these` are as `expected` against the levels in `those`."""

    text: str
    factor: str
    these: Sequence[str]
    those: Sequence[str]
    outcome: str
    expected: Expectation


@dataclass(frozen=True)
class Experiment:
    """`remark` says where the thesis leaves the design open, and what we chose."""

    name: str
    section: str
    tasks: Sequence[str]
    factors: Sequence[Factor]
    claims: Sequence[Claim]
    needs_shapes: bool = True
    remark: str = ""


def _on_both(text: str, factor: str, these: list[str], those: list[str], expected: Expectation) -> list[Claim]:
    """The same claim about the score and about the violation."""
    return [Claim(text, factor, these, those, outcome, expected) for outcome in ("score", "violation")]


_ALPHA = Factor.of("alpha", 0.01, 0.1, 1.0)
_START = Factor.of("initial_step", "pretraining", "projection")
_MASTER_LOSS = Factor.of("master_loss", "mse", "mae")
# Comparisons that several claims make: a factor, and the levels on either side.
_STARTS = ("initial_step", ["pretraining"], ["projection"])
_LOSSES = ("master_loss", ["mse"], ["mae"])
_OUTPUTS = ("outputs", ["probabilities"], ["classes"])
_ALPHA_MATTERS = _on_both("α matters", "alpha", ["1.0"], ["0.01"], "different")

_PRELIMINARY = Experiment(
    "preliminary",
    "3.1",
    ("iris", "redwine", "whitewine", "shuttle", "dota2", "adult", "crime"),
    [
        _START,
        Factor(
            "outputs",
            {
                "probabilities": {"master_loss": "cross_entropy", "use_probabilities": True},
                "classes": {"master_loss": "hamming", "use_probabilities": False},
            },
            classes_only=True,
        ),
    ],
    [
        *_on_both("Both initial steps converge to the same solution", *_STARTS, "same"),
        Claim("Probabilities fluctuate less than classes", *_OUTPUTS, "fluctuation", "better"),
        Claim("Probabilities satisfy the constraint better", *_OUTPUTS, "violation", "better"),
    ],
    needs_shapes=False,
    remark="It claims a better satisfied constraint only for some tasks: it sees one on redwine, and not on adult.",
)

_ORIGINAL = Experiment(
    "original",
    "3.2.1",
    ("synthetic",),
    [
        _ALPHA,
        Factor.of("beta", None, 0.01, 0.1, 1.0),
        _START,
        _MASTER_LOSS,
        Factor.of("pairs", "ground", "group", "all"),
    ],
    [
        *_ALPHA_MATTERS,
        Claim("The master loss alters the score", *_LOSSES, "score", "different"),
        Claim("The master loss does not alter the violations", *_LOSSES, "violation", "same"),
        *_on_both("The β step makes no difference", "beta", ["None"], ["0.01", "0.1", "1.0"], "same"),
        *_on_both("The value of β makes no difference", "beta", ["0.01"], ["1.0"], "same"),
        Claim("Pretraining scores higher from the first iterations", *_STARTS, "early score", "better"),
        Claim("Both initial steps violate about as much", *_STARTS, "violation", "same"),
        Claim("Ground pairs leave more violations", "pairs", ["group", "all"], ["ground"], "violation", "better"),
        Claim("Group pairs do as well as all pairs", "pairs", ["group"], ["all"], "violation", "same"),
    ],
    remark="The thesis gives the size of the grid, 144, but not the values of β. Ours are in standardised labels. "
    "A β step is taken only when the predictions break no constraint, so β may be idle: see beta_step in MLflow.",
)

_SEMI_SUPERVISED = Experiment(
    "semi-supervised",
    "3.2.2",
    ("synthetic",),
    [
        _ALPHA,
        _MASTER_LOSS,
        Factor.of("omega_learner", 1, 10),
        Factor.of("omega_master", 1, 10),
        Factor.of("learner_weights", "all", "infeasible"),
        Factor.of("warm_start", False, True),
    ],
    [
        *_on_both("More weight on unlabelled rows helps", "omega_learner", ["1"], ["10"], "better"),
        Claim("MSE is the better master loss", *_LOSSES, "score", "better"),
        Claim("MSE and MAE violate about as much", *_LOSSES, "violation", "same"),
        *_on_both("The master's ω makes no difference", "omega_master", ["1"], ["10"], "same"),
        *_on_both("The learner's weights make no difference", "learner_weights", ["all"], ["infeasible"], "same"),
        *_on_both("A warm start makes no difference", "warm_start", ["False"], ["True"], "same"),
        *_ALPHA_MATTERS,
    ],
    remark="The thesis's text gives no values for ω, and does not name the factor that gives unlabelled rows more "
    "weight. We take it to be the learner's ω, under which they weigh 1/ω.",
)

_SHORT = {
    "hamming": "hamming",
    "cross_entropy": "ce",
    "reversed_cross_entropy": "reversed ce",
    "symmetric_cross_entropy": "symmetric ce",
    "mse": "mse",
    "mae": "mae",
}
_LOSS_PAIRS = [(master, "cross_entropy") for master in _SHORT] + [("mse", "mse"), ("mae", "mse")]
_PAIRINGS = {
    f"{_SHORT[master]} / {_SHORT[learner]}": {"master_loss": master, "learner_loss": learner}
    for master, learner in _LOSS_PAIRS
}
_REVERSED = ["reversed ce / ce"]
_NOT_REVERSED = [name for name in _PAIRINGS if name not in _REVERSED]
_MIXED = ["mse / ce", "mae / ce"]
_MATCHED = ["mse / mse", "mae / mse"]
_WITH_MSE = ["mse / ce", "mse / mse"]
_WITH_MAE = ["mae / ce", "mae / mse"]

_CLASSIFICATION_LOSSES = Experiment(
    "classification-losses",
    "3.2.3",
    ("restaurants",),
    [_ALPHA, Factor("losses", _PAIRINGS)],
    [
        Claim("Reversed cross-entropy beats the others' mean", "losses", _REVERSED, _NOT_REVERSED, "score", "better"),
        Claim("Its gain over MSE is minimal", "losses", _REVERSED, ["mse / ce"], "score", "same"),
        Claim("MSE is a better master loss than MAE", "losses", _WITH_MSE, _WITH_MAE, "score", "better"),
        *_on_both("Different losses in the two steps do no harm", "losses", _MIXED, _MATCHED, "no worse"),
        Claim("Cross-entropy is the better loss for the learner", "losses", _MIXED, _MATCHED, "score", "better"),
    ],
    remark="A level of losses reads master / learner, and ce is cross-entropy.",
)

EXPERIMENTS = {
    experiment.name: experiment for experiment in (_PRELIMINARY, _ORIGINAL, _SEMI_SUPERVISED, _CLASSIFICATION_LOSSES)
}
