import numpy as np

from mt_bench.models.kernels.products import multiply, transpose


def fenced(shape):
    """An output array inside a larger buffer, to show any write past its ends."""
    buffer = np.full(shape[0] * shape[1] + 64, np.nan, np.float32)
    return buffer, buffer[32:-32].reshape(shape)


def test_products_and_transposes_of_any_shape_match_numpy_and_stay_in_bounds():
    rng = np.random.default_rng(0)
    for rows, inner, columns in [*rng.integers(1, 40, size=(300, 3)), (4, 1, 16), (5, 300, 200)]:
        left, right = rng.normal(size=(rows, inner)).astype("f"), rng.normal(size=(inner, columns)).astype("f")
        for operand in (left, np.asfortranarray(left)):
            buffer, out = fenced((rows, columns))
            multiply(operand, right, out)
            np.testing.assert_allclose(out, left.astype(float) @ right, atol=1e-4)
            assert np.isnan(buffer).sum() == 64
        buffer, out = fenced((columns, inner))
        transpose(right, out)
        np.testing.assert_array_equal(out, right.T)
        assert np.isnan(buffer).sum() == 64
