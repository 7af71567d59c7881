"""Train the `UMNN` package's network until it reaches a given error. It runs in the peer's own interpreter.

Usage: python umnn_peer_worker.py DATA.npz SETTINGS_JSON. It prints the seconds and the error as JSON.
"""

import json
import sys
import time

import numpy as np
import torch
from UMNN import MonotonicNN


def train(
    path: str, *, target: float, seed: int, hidden: list[int], steps: int, batch_size: int, rate: float, epochs: int
) -> tuple[float, float]:
    """The first column is the monotone one. Inputs and labels are standardised, as ours are."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # as TensorFlow does; denormal numbers slow a long run down
    torch.manual_seed(seed)
    with np.load(path) as data:
        X, y, X_test, y_test = (torch.tensor(data[name]).float() for name in ("X", "y", "X_test", "y_test"))
    X, X_test = ((part - X.mean(0)) / X.std(0) for part in (X, X_test))
    labels = (y - y.mean()) / y.std()
    model = MonotonicNN(X.shape[1], hidden, nb_steps=steps)
    optimiser = torch.optim.Adam(model.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
    seconds = 0.0
    error = float("inf")
    for _ in range(epochs):
        start = time.perf_counter()
        for batch in torch.randperm(len(X)).split(batch_size):
            rows = X[batch]
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(model(rows[:, :1], rows[:, 1:])[:, 0], labels[batch]).backward()
            optimiser.step()
        schedule.step()
        seconds += time.perf_counter() - start
        with torch.no_grad():
            predicted = model(X_test[:, :1], X_test[:, 1:])[:, 0] * y.std() + y.mean()
        error = float((predicted - y_test).square().mean().sqrt())
        if error <= target:
            break
    return seconds, error


if __name__ == "__main__":
    print(json.dumps(train(sys.argv[1], **json.loads(sys.argv[2]))))
