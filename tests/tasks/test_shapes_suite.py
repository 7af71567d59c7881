import warnings

import pytest

from mt_bench.constraints import Decreasing, Increasing, Ordered
from mt_bench.datasets.catalogue import TWINS, expand, find_task
from mt_bench.reporting.published import read_scores

# Rows, columns (with any exposure), directions, and the kinds of the shapes.
SIZES = {
    "concrete-shaped": (1030, 8, 3, "Concave"),
    "computers": (6259, 9, 5, "Concave Concave"),
    "cps1988": (28_155, 6, 1, "Concave"),
    "charges": (1338, 6, 3, "Convex Edgeworth"),
    "deliveries": (10_012, 30, 1, "Peak"),
    "motor-claims-shaped": (163_212, 12, 2, "Valley"),
    "diamonds-shaped": (53_940, 6, 4, "Concave"),
    "windsor": (546, 11, 5, "Concave"),
    "telco": (7043, 18, 1, "Convex"),
    "rand-health": (20_186, 13, 3, "Valley"),
    "motorcycle": (62_474, 7, 1, "Valley"),
}
LEFT_OUT = {"price", "wage", "total_charges", "child", "ClaimAmount", "claim", "amount", "average"}


def test_a_task_is_its_twin_with_shapes_added():
    assert expand(["shapes"]) == list(SIZES)
    for name, twin_name in zip(SIZES, expand(["shapes-directions"]), strict=True):
        task, twin = find_task(name), find_task(twin_name)
        *_, n_directions, kinds = SIZES[name]
        assert task.constraints[:n_directions] == twin.constraints
        assert all(isinstance(constraint, Increasing | Decreasing | Ordered) for constraint in twin.constraints)
        assert [type(shape).__name__ for shape in task.constraints[n_directions:]] == kinds.split()
        assert (task.objective, task.roles, task.metric) == (twin.objective, twin.roles, twin.metric)


@pytest.mark.slow
@pytest.mark.parametrize("name", TWINS)
def test_a_task_and_its_twin_have_the_table_behind_the_published_scores(name, task_data, root):
    with warnings.catch_warnings(action="error", category=UserWarning):
        _, split = task_data(name)
    assert split.X.shape == SIZES[name][:2]
    assert not LEFT_OUT & set(split.X)
    published = {job.digest for job in read_scores(root / "reports" / "shapes").jobs if job.task in (name, TWINS[name])}
    assert published == {split.digest()} == {task_data(TWINS[name])[1].digest()}
