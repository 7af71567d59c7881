"""Write policies.csv: 20,000 invented years of motor cover, several for each customer, with their claims and costs.

priced.csv adds today's premium, which knows of the area and the malus level alone. later.csv has 8,000 other policies.
"""

import numpy as np
import pandas as pd

AREA_RISK = {"rural": -0.3, "town": 0.0, "city": 0.35}


def make_policies(n_rows: int = 20_000, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    n_customers = n_rows // 4
    customers = pd.DataFrame(
        {
            "customer": [f"C{number:05d}" for number in range(n_customers)],
            "age": rng.integers(18, 85, n_customers),
            "area": rng.choice(list(AREA_RISK), n_customers),
            "power": rng.gamma(9, 9, n_customers).round().astype(int),
            "malus": np.minimum(rng.geometric(0.2, n_customers) - 1, 22),
            "proneness": rng.gamma(4, 1 / 4, n_customers),  # which no insurer sees
        }
    )
    table = customers.sample(n_rows, replace=True, random_state=0).reset_index(drop=True)
    table["years"] = np.where(rng.random(n_rows) < 0.7, 1, rng.uniform(0.05, 1, n_rows).round(2))
    risk = 0.3 * np.sqrt(table["malus"]) + 0.005 * table["power"] + np.exp((18 - table["age"]) / 8) - 3
    rate = np.exp(risk + table["area"].map(AREA_RISK)) * table.pop("proneness")
    table["claims"] = rng.poisson(rate * table["years"])
    return table.assign(cost=rng.gamma(2 * table["claims"], 400 + 3 * table["power"]).round())


def with_premiums(policies: pd.DataFrame) -> pd.DataFrame:
    yearly = 130 * 1.07 ** policies["malus"] * np.exp(policies["area"].map(AREA_RISK))
    return policies.assign(premium=(yearly * policies["years"]).round(2))


if __name__ == "__main__":
    make_policies().to_csv("policies.csv", index=False)
    with_premiums(make_policies()).to_csv("priced.csv", index=False)
    make_policies(8000, seed=1).to_csv("later.csv", index=False)
