version: 1
data: shop.csv
features: [x, count, z, grade, shop, day]
special: {count: [-9]}
constraints:
  - increasing: x
  - ordered: {feature: grade, order: [low, mid, high]}
target: sold
positive: "no"
protected: [sex]
favourable: "yes"
threshold: 0.3
