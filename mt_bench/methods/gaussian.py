"""One Gaussian: the floor for density estimators."""

from mt_bench.estimators.method import Method
from mt_bench.methods.mixture import Mixture

METHOD = Method(
    "gaussian",
    "A single Gaussian",
    density=Mixture,
    constrained=False,
    fixed={"max_components": 1},
    suites=("density",),
    position=130,
)
