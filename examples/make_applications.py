"""Write applications.csv: 8,000 invented loans over four years. Income differs by sex, and risk follows income.

later.csv has the 2,000 loans of the next year, in which a fault has halved every income.
"""

import numpy as np
import pandas as pd
from scipy.special import expit


def make_applications(n_rows: int = 8000, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    sex = rng.choice(["female", "male"], n_rows)
    days = np.sort(rng.integers(4 * 365, size=n_rows))
    income = rng.lognormal(10.4 + 0.25 * (sex == "male"), 0.4)
    months = rng.integers(0, 60, n_rows)
    utilisation = rng.beta(2, 3, n_rows)
    is_clean = rng.random(n_rows) < 0.5
    table = pd.DataFrame(
        {
            "applied": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, unit="D"),
            "sex": sex,
            "age_band": rng.choice(["under 40", "40 and over"], n_rows),
            "income": income.round(-2).astype(int),
            "utilisation": utilisation.round(2),
            "months_since_arrears": np.where(is_clean, -7, months),  # the code for "never in arrears"
            "home": rng.choice(["owned", "rented", "other"], n_rows, p=[0.5, 0.4, 0.1]),
        }
    )
    risk = 5 * utilisation**2 - 1.3 * (np.log(income) - 10.5) + 1.8 * ~is_clean * np.exp(-months / 25) - 3.3
    risk += 0.4 * (table["home"] != "owned")
    return table.assign(outcome=np.where(rng.random(n_rows) < expit(risk), "bad", "good"))


if __name__ == "__main__":
    make_applications().to_csv("applications.csv", index=False)
    later = make_applications(2000, seed=1).drop(columns="applied")
    later.assign(income=later["income"] // 2).to_csv("later.csv", index=False)
