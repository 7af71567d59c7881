"""Write loans.csv: 600 invented loans. The true risk rises with debt and falls with income and with the grade."""

from pathlib import Path

import numpy as np
import pandas as pd

GRADE_RISK = {"A": -0.6, "B": 0.0, "C": 0.7}
REGION_RISK = {"north": 0.0, "south": 0.3, "coast": -0.3}


def make_loans(n_rows: int = 600) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    loans = pd.DataFrame(
        {
            "loan_id": [f"{number:04d}" for number in range(1, n_rows + 1)],
            "opened": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(730, size=n_rows), unit="D"),
            "region": rng.choice(list(REGION_RISK), n_rows),
            "income": np.round(rng.lognormal(10.7, 0.4, n_rows), -2).astype(int),
            "debt_ratio": np.round(rng.beta(2, 4, n_rows), 2),
            "grade": rng.choice(list(GRADE_RISK), n_rows),
        }
    )
    risk = 6 * (loans["debt_ratio"] - 0.45) - 2 * (np.log(loans["income"]) - 10.7)
    risk += loans["grade"].map(GRADE_RISK) + loans["region"].map(REGION_RISK)
    loans["defaulted"] = np.where(rng.logistic(size=n_rows) < risk, "yes", "no")
    # Real tables have gaps: some incomes were never stated, and some loans are still running.
    loans["income"] = loans["income"].astype("Int64").mask(rng.random(n_rows) < 0.03)
    loans["defaulted"] = loans["defaulted"].mask(rng.random(n_rows) < 0.05)
    return loans


if __name__ == "__main__":
    make_loans().to_csv(Path(__file__).with_name("loans.csv"), index=False, lineterminator="\n")
