"""Numbers and dates as people read them."""

from typing import Any

import numpy as np
import pandas as pd


def number(value: float, digits: int = 4) -> str:
    return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 10**digits else f"{value:.{digits}g}"


def in_words(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e5 <= abs(float(value)) < 1e15 else f"{value:.6g}"
    return str(value)
