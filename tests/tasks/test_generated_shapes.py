import pytest

from mt_bench.auditing.violations import audit
from mt_bench.tasks import interactions, slides


@pytest.mark.parametrize("task", [*slides.TASKS, *interactions.TASKS], ids=lambda task: task.name)
def test_the_truth_obeys_the_declared_constraints_and_its_opposite_breaks_each(task):
    X = task.load().X_test[:200]
    assert (audit(task.truth, X, task.constraints)["max_violation"] < 1e-12).all()
    assert (audit(lambda rows: -task.truth(rows), X, task.constraints)["pct_violation"] > 0.5).all()
