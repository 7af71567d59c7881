"""From a classifier's probabilities to the class that it predicts."""

import numpy as np

from mt_bench.arrays import Array


def predicted_classes(probabilities: Array, threshold: float | None) -> Array:
    """Each row's class, by its column in `probabilities`.

    Without a `threshold` it is the likeliest one. With one, the second of two classes is predicted from that
    probability on.

    >>> predicted_classes(np.array([[0.9, 0.1], [0.7, 0.3]]), threshold=0.2).tolist()
    [0, 1]
    """
    if threshold is None:
        return np.asarray(probabilities.argmax(axis=1))
    return (probabilities[:, 1] >= threshold).astype(np.int64)
