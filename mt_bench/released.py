"""The import paths of released versions, which programs and pickled models still use.

Each stands for the modules that its names have moved to. The project itself never imports them.
"""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED: dict[str, tuple[str, ...]] = {
    "bench.catalogue": ("datasets.catalogue",),
    "bench.methods": ("bench.profiles", "methods.common.record", "methods.common.registry"),
    "bench.sources": ("datasets.sources",),
    "bench.table_task": ("datasets.table_task",),
    "bench.task": ("datasets.task",),
    "bench.task_file": ("datasets.task_file",),
    "bench.trends": ("fitting.trends",),
    "cli.console": ("console",),
    "estimators": (),
    "estimators.adaptive": ("methods.mt_adaptive.estimator",),
    "estimators.adaptive_inputs": ("schema.encoder",),
    "estimators.adaptive_learner": ("methods.mt_adaptive.learner",),
    "estimators.annealed_options": ("methods.common.annealed_options",),
    "estimators.base": ("methods.common.estimator",),
    "estimators.constant": ("methods.constant",),
    "estimators.flow": ("methods.flow.estimator",),
    "estimators.grid": ("models.grid",),
    "estimators.guaranteed": ("methods.mt_guaranteed",),
    "estimators.lattice": ("methods.lattice.estimator",),
    "estimators.learners": ("methods.common.learners",),
    "estimators.linear": ("methods.linear",),
    "estimators.master_setup": ("methods.mt.master_setup",),
    "estimators.mixture": ("methods.mixture",),
    "estimators.mlp": ("methods.mlp",),
    "estimators.monitor": ("methods.sbr.monitor",),
    "estimators.moving_targets": ("methods.mt.estimator",),
    "estimators.network_options": ("methods.common.network_options",),
    "estimators.rearranged": ("methods.rearranged",),
    "estimators.sbr": ("methods.sbr.estimator",),
    "estimators.storage": ("methods.common.storage", "models.file"),
    "estimators.training_data": ("methods.common.training_data",),
    "estimators.trees": ("methods.trees",),
    "estimators.umnn": ("methods.umnn.estimator",),
    "networks": (),
    "networks.annealing": ("engines.tensorflow.annealing",),
    "networks.autoregressive": ("models.integral.flow",),
    "networks.backend": ("engines.tensorflow.backend",),
    "networks.dense": ("models.dense", "engines.starting", "engines.tensorflow.dense"),
    "networks.dense_trainer": ("engines.numba.trainer",),
    "networks.fused": ("engines.numba.fused",),
    "networks.fused_prediction": ("models.kernels.networks",),
    "networks.integral": ("models.integral.network",),
    "networks.integrand": ("models.integral.integrand",),
    "networks.lattice": ("models.lattice",),
    "networks.lattice_layout": ("methods.lattice.layout", "models.lattice"),
    "networks.lattice_projection": ("methods.lattice.projection",),
    "networks.lattice_training": ("methods.lattice.training",),
    "networks.loop": ("engines.tensorflow.loop", "engines.adam"),
    "networks.penalised": ("methods.sbr.penalised",),
    "networks.products": ("models.kernels.products",),
    "networks.quadrature": ("models.integral.quadrature",),
    "networks.stopping": ("engines.stopping",),
    "networks.terms": ("models.integral.terms",),
    "tables.encoding": ("schema.encoding",),
    "tables.frames": ("schema.frames",),
    "tables.schema": ("schema.columns",),
    "tuning.effects": ("studies.effects",),
    "tuning.experiments": ("studies.experiments",),
    "tuning.grid": ("studies.grid",),
}
_RENAMED = {
    ("networks.loop", "Objective"): "TensorLoss",
    ("networks.autoregressive", "Layout"): "FlowLayout",
}


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        return ModuleSpec(name, self, is_package="." not in old) if package == "mt_bench" and old in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.partition(".")[2]

        def find(name: str) -> Any:
            for home in _MOVED[old] if name == "__all__" or not name.startswith("__") else ():
                moved = importlib.import_module(f"mt_bench.{home}")
                if hasattr(moved, new := _RENAMED.get((old, name), name)):
                    return getattr(moved, new)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find


def install() -> None:
    sys.meta_path.append(_Aliases())
