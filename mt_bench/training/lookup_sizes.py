"""How large a lookup network is for a number of training rows. These are smooth powers, so no row count is a cliff."""


def width(nominal: int, n_rows: int) -> int:
    """The units of a layer that has `nominal` of them at 10,000 rows. They fill whole vector registers."""
    return 16 * max(round(nominal * (n_rows / 10_000) ** 0.1 / 16), 1)


def n_ramps(n_rows: int, n_inputs: int) -> int:
    """For each input. Each step updates all ramps, so a very wide table gets fewer."""
    return round(min(5 * n_rows**0.2, 4 + 10_000 / n_inputs))


def n_ramps_for_labels(n_rows: int, n_inputs: int) -> int:
    """Noisy labels bear fewer ramps than smoothed targets do, and a wide table shares them out."""
    return round(min(3.75 * n_rows**0.2, 4 + 5 * n_rows**0.5 / n_inputs))


def batch_size(n_rows: int) -> int:
    return 8 * max(round(5 * n_rows**0.35 / 8), 1)


def most_steps(n_rows: int) -> int:
    return round(130 * n_rows**0.35)
