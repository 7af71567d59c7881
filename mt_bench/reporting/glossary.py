"""What a report's terms mean. It lists only those that it uses."""

import re

from mt_bench.constraints import KINDS, Rule
from mt_bench.reporting.document import Document

# A term counts as used where its pattern is found in a text, a cell or a column's name.
_TERMS = {
    "±": ("±", "The standard deviation over the folds."),
    "↑, ↓": ("[↑↓]$", "Higher, or lower, is better."),
    "r2": (r"(\b|_)r2\b", "The share of the labels' variance that is explained. 1 is perfect, and a constant gets 0."),
    "mse": (r"(\b|_)mse\b", "The mean squared error."),
    "deviance": (r"deviance\b", "The mean Poisson, Gamma or Tweedie deviance, for one unit of any exposure."),
    "pinball": (r"pinball\b", "The loss that a true quantile minimises, as a mean over the quantiles."),
    "d2": (r"(\b|_)d2\b", "The share of the best constant's loss that is removed. 1 is perfect."),
    "log_loss": (r"log_loss\b", "The mean of minus the logarithm of the probability given to the true class."),
    "auc": (r"(\b|_)auc\b", "The chance that a positive row is ranked above a negative one. 0.5 is guessing."),
    "log_likelihood": (r"log_likelihood\b", "The mean logarithm of the density at the rows."),
    "ratio": (
        "as a ratio to",
        "Brackets hold the 95% interval of a paired bootstrap over the test rows. It allows for the luck of those "
        "rows, but not for that of another training set, nor for the number of comparisons.",
    ),
    "best": ("^best$", "Every other method is clearly behind it."),
    "tied": ("^tied$", "In a leading group that the test cannot separate."),
    "leads": ("^leads$", "It has the lowest loss, but some method is too noisy to be called behind."),
    "behind": ("^behind$", "Its loss is above the lowest, beyond the noise."),
    "unclear": ("^unclear$", "Worse than a method that is behind, but too noisy to test."),
    "proved": (
        r"^proved( on)?$",
        "The stored model's trees, weights or parameters show that it holds. "
        "Any input that a proof leaves out is named beside it.",
    ),
    "refuted": ("^refuted$", "Some rows break it, by the model's own predictions."),
    "not refuted": ("^not refuted$", "No violation was found, and no proof either."),
    "avg_violation": (
        r"avg_violation\b",
        "By how much a constraint is broken, in the prediction's units, as a mean over all checks. A check compares "
        "the predictions for a few variants of one row.",
    ),
    "pct_violation": (r"pct_violation\b", "The share of the checks that a model fails."),
    "max_violation": (
        r"max_violation\b",
        "The largest violation that was found, by a sampled check, a search or a proof.",
    ),
    "didi_ratio": (
        r"didi_ratio\b",
        "The disparate impact discrimination index (DIDI) sums how far each group's mean lies from the overall mean. "
        "This is the index of the predictions, as a share of that of the labels.",
    ),
    "calibration error": (
        "calibration.error",
        "How far the predicted probability is from the actual share of the class, as a mean over the tenths of the "
        "rows by that probability. Chance alone keeps it above 0.",
    ),
    "gedi_ratio": (
        r"gedi_ratio\b",
        "Generalised disparate impact (GeDI) is the size of the trend along a protected number, by a fitted "
        "polynomial. This is the trend of the predictions, as a share of that of the labels.",
    ),
    "opportunity_gap": (
        r"opportunity_gap\b",
        "Among the rows whose label is the favourable class, the widest gap between groups in how often they get it.",
    ),
    "odds_gap": (
        r"odds_gap\b",
        "Among the rows that share a label, the widest gap between groups in how often they get a class.",
    ),
    "adverse impact ratio": (
        "^adverse impact ratio$",
        "A group's selection rate over the highest of any group with 30 rows. Under 0.8 it usually needs a reason.",
    ),
    "actual over expected": (
        "actual.over.expected",
        "The sum of the labels over that of the predictions. Above 1, the model predicts too little.",
    ),
    "Gini": ("^Gini$", "Twice the area under the ROC curve, less 1. 0 is guessing, and 1 a perfect ranking."),
    "KS": ("^KS$", "The widest gap between the two classes' cumulative shares, along the model's score."),
    "lift": ("^lift$", "A tenth's actual mean over that of all rows."),
    "PSI": ("^PSI$", "The population stability index. By custom, under 0.1 is stable, and over 0.25 a large shift."),
    "class_frequency_std": (r"class_frequency_std\b", "The spread of the predicted classes' shares. 0 is even."),
    "rule_NAME": (
        r"(\b|_)rule_\w",
        "The largest violation of the rule of that name, as a share of its bound. Up to 0.01 counts as met.",
    ),
    "not measured": ("^not measured$", "A model file holds a rule's name, but not the code that would measure it."),
    "checkpoint": (
        "^checkpoint$",
        "An iteration at which the model was scored: each one of Moving Targets, and for other methods the "
        "iterations or epochs 0, 1, 2, 3, 5, 8, 12 and so on.",
    ),
}


def _first_line(kind: type) -> str:
    return str(kind.__doc__).partition("\n")[0].replace("`", "'")


def add_glossary(document: Document) -> None:
    used = "\n".join(dict.fromkeys(document.words()))
    kinds: list[type] = [*KINDS, Rule]
    shapes = {kind.__name__: (rf"\b{kind.__name__}\b", _first_line(kind)) for kind in kinds}
    terms = [(term, text) for term, (sign, text) in (shapes | _TERMS).items() if re.search(sign, used, re.MULTILINE)]
    if terms:
        document.heading("Terms")
        document.points(terms)
