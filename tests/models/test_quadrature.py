import numpy as np
import pytest
from scipy.integrate import quad

from mt_bench.models.integral.quadrature import Span

SPAN = Span(-1.5, 4.0, 32)
POINTS = np.array([-9.0, -1.5, -0.7, 0.0, 0.31, 3.9, 12.0])


def smooth(t):
    return 1.5 + np.sin(2 * t)


def broken_line(t):
    return np.interp(t, SPAN.knots, smooth(SPAN.knots))


def integrate(function, start, stop):
    low, high = sorted((start, stop))
    kinks = [knot for knot in SPAN.knots if low < knot < high]
    return np.sign(stop - start) * quad(function, low, high, points=kinks or None, limit=100)[0]


def apply(quadrature, concave):
    nodes, weights = SPAN.rule(POINTS, quadrature, concave=concave)
    return (weights * smooth(nodes)).sum(axis=1)


@pytest.mark.parametrize(("quadrature", "f"), [("trapezoid", broken_line), ("clenshaw-curtis", smooth)])
def test_the_rising_rule_matches_adaptive_quadrature(quadrature, f):
    expected = [integrate(lambda t: f(np.clip(t, SPAN.low, SPAN.high)), 0, x) for x in POINTS]
    np.testing.assert_allclose(apply(quadrature, False), expected, atol=1e-9)


@pytest.mark.parametrize(("quadrature", "f"), [("trapezoid", broken_line), ("clenshaw-curtis", smooth)])
def test_the_concave_rule_matches_the_double_integral_in_the_other_order(quadrature, f):
    # Mass at b adds slope for all a < b, so it counts for the length of [0, x] that lies below b.
    def expected(x):
        cuts = np.unique(np.clip([SPAN.low, 0, x, SPAN.high], SPAN.low, SPAN.high))
        return sum(
            integrate(lambda b: f(b) * (min(x, b) - min(0, b)), *cuts[at : at + 2]) for at in range(len(cuts) - 1)
        )

    np.testing.assert_allclose(apply(quadrature, True), [expected(x) for x in POINTS], atol=1e-7)


def test_solve_inverts_the_rising_integral():
    rng = np.random.default_rng(0)
    x, integrand = np.append(rng.uniform(-8, 8, 200), SPAN.knots), np.exp(rng.normal(scale=2, size=(232, SPAN.size)))
    integral = (SPAN.rule(x, "trapezoid")[1] * integrand).sum(axis=1)
    np.testing.assert_allclose(SPAN.solve(integrand, integral), x, atol=1e-8)
