"""One file or folder for each method. The names here are what a method from outside may build on."""

from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.method import Method, Situation
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.space import Dimension
from mt_bench.training.data import TrainingData

__all__ = ["Classifier", "ConstrainedEstimator", "Dimension", "Method", "Regressor", "Situation", "TrainingData"]
