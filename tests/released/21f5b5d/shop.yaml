version: 1
name: shop
data: shop.csv
target: sold
ignore: [amount, size]
split: {test_size: 0.25, seed: 3}
reading: {decimal: point, missing: ["-"]}
constraints:
  - increasing: {feature: x, bounds: [0, 2]}
  - decreasing: count
  - ordered: {feature: grade, order: [low, mid, high]}
