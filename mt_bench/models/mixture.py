"""A mixture of Gaussians."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from mt_bench._utils.arrays import Array


@dataclass(frozen=True)
class Gaussians:
    shares: Array  # (components,)
    means: Array  # (components, columns)
    whiteners: Array  # (components, columns, columns) triangular; each takes its component to a standard normal

    def log_density(self, rows: Array) -> Array:
        squared_distances = [
            np.square((rows - mean) @ whitener).sum(axis=1)
            for mean, whitener in zip(self.means, self.whiteners, strict=True)
        ]
        log_determinants = np.log(np.diagonal(self.whiteners, axis1=1, axis2=2)).sum(axis=1)
        log_peaks = np.log(self.shares) + log_determinants - rows.shape[1] * np.log(2 * np.pi) / 2
        return np.asarray(logsumexp(log_peaks - np.column_stack(squared_distances) / 2, axis=1))
