"""The compiled Adam step with sign limits and averaging. `test_loop.py` checks the plain one against TensorFlow."""

import numpy as np

from mt_bench.training.numba.optimiser import AVERAGES, MAY_BE_NEGATIVE, MAY_BE_POSITIVE, VALUES, Adam, adam_step


def test_steps_match_projected_adamw_by_hand():
    rng = np.random.default_rng(0)
    either = MAY_BE_POSITIVE | MAY_BE_NEGATIVE
    allowed_signs = np.tile([MAY_BE_POSITIVE, MAY_BE_NEGATIVE, either, 0], 10).astype(np.uint8)
    lowest = np.tile([0, -np.inf, -np.inf, 0], 10)
    highest = np.tile([np.inf, 0, np.inf, 0], 10)
    adam = Adam(starts=np.array([0, 24, 40]), decays=np.array([0.5, 0.0]), beta_2=0.99, tiny=np.float32(1e-18))
    decays = np.repeat([0.5, 0.0], [24, 16])
    rate = np.float32(0.1)

    state = np.zeros((4, 40), np.float32)
    values, means, squares, averages = np.zeros((4, 40))
    for step in range(1, 21):
        gradient = rng.normal(size=40).astype(np.float32)
        adam_step(adam, state, gradient, rate, step, allowed_signs, np.float32(0.25))
        means = 0.9 * means + 0.1 * gradient
        squares = 0.99 * squares + 0.01 * gradient**2
        direction = means / (1 - 0.9**step) / np.sqrt(squares / (1 - 0.99**step))
        values = np.clip((1 - rate * decays) * values - rate * direction, lowest, highest)
        averages = 0.75 * averages + 0.25 * values
    np.testing.assert_allclose(state[VALUES], values, atol=1e-4)
    np.testing.assert_allclose(state[AVERAGES], averages, atol=1e-4)
