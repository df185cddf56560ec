version: 1
title: Ordered classes
description: >-
  The ordinal cost fits four ordered classes with one slope for each input and three cuts. The data
  is generated, and each range is the true value give or take about 4.5 standard errors.
seed: 0
data:
  generate:
    rows: 2000
    inputs:
      a: {uniform: [-1, 1]}
      b: {normal: [0, 1]}
    coefficients: {a: 1.5, b: -0.8}
    outcome: {ordinal: [-1, 0, 1.5]}
plugins:
  - ordinal
  - coefficient_plot
expect:
  status: converged
  theta: {a: [1.14, 1.86], b: [-1.01, -0.59]}
  parameters: {"cuts[0]": [-1.25, -0.75], "cuts[1]": [-0.23, 0.23], "cuts[2]": [1.22, 1.78]}
