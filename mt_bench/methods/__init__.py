"""One file or folder for each method. The names here are what a method from outside may build on."""

from mt_bench.methods.common.estimator import Classifier, ConstrainedEstimator, Regressor
from mt_bench.methods.common.record import Method, Situation
from mt_bench.methods.common.space import Dimension
from mt_bench.methods.common.training_data import TrainingData

__all__ = ["Classifier", "ConstrainedEstimator", "Dimension", "Method", "Regressor", "Situation", "TrainingData"]
