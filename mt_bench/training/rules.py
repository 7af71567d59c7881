"""Rules on the training rows."""

from collections.abc import Sequence

from mt_bench.constraints import Constraint
from mt_bench.constraints.checks import rule_constraints
from mt_bench.constraints.rules.compiled import CompiledRule, compile_rule
from mt_bench.training.data import TrainingData


def compiled_rules(constraints: Sequence[Constraint], data: TrainingData) -> tuple[CompiledRule, ...]:
    """The rules among `constraints`, for the rows of `data` and on the scale of its targets."""
    if data.rule_rows is None:
        return ()
    labels = data.units.of_user(data.targets[:, 0])
    rules = [compile_rule(rule, data.rule_rows, labels) for rule in rule_constraints(constraints)]
    return tuple(rule.on_targets(data.units) for rule in rules)
