version: 1
title: Fit of flats.csv
data:
  file: flats.csv
  features: [size, new]
plugins:
  - polynomial: {degree: 2}
  - ridge: {strength: 0.1}
expect:
  status: converged
  theta:
    intercept: [8.35497984, 8.35499657]
    size: [1.05233524, 1.05233735]
    new: [1.36111591, 1.36111867]
    size^2: [0.0508909378, 0.0508910397]
    size*new: [0.399718346, 0.39971915]
    new^2: [1.36111591, 1.36111867]
  rows_used: 14
