"""LightGBM with the settings of `lightgbm` and no constraints. The gap between the two is what those cost."""

from dataclasses import replace

from mt_bench.methods import lightgbm

METHOD = replace(
    lightgbm.METHOD,
    name="lightgbm-unconstrained",
    description="LightGBM, unconstrained",
    constrained=False,
    suites=("field",),
    position=lightgbm.METHOD.position + 1,
)
