version: 1
title: Fit of flats.csv
seed: 3
data:
  file: flats.csv
  target: price
  features: [size, town]
  categorical: [town]
  weights: w
  missing: impute
  missing_values: ['-9']
  level_case: keep
  separator: ','
  header: true
cv: 2
expect:
  status: converged
  theta:
    intercept: [7.80951598, 7.80953163]
    size: [1.857141, 1.85714472]
    town=b: [-0.30952414, -0.309523479]
  rows_used: 14
