version: 1
data: loans.csv
target: defaulted
features: [region, income, debt_ratio, grade]
split: {test_size: 0.25, seed: 0}
constraints:
  - increasing: {feature: debt_ratio, bounds: [0, 1]}
  - decreasing: income
  - ordered: {feature: grade, order: [A, B, C]}
