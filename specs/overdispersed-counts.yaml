version: 1
title: Overdispersed counts
description: >-
  The negative binomial cost fits counts that vary more than Poisson counts do, and estimates their
  shape with θ. The data is generated, and each range is the true value give or take about 4.5
  standard errors.
seed: 0
data:
  generate:
    rows: 2000
    inputs:
      a: {uniform: [-1, 1]}
      b: {normal: [0, 1]}
    coefficients: {intercept: 1, a: 0.8, b: -0.4}
    outcome: {negative_binomial: 2}
plugins:
  - negative_binomial
  - coefficient_plot
expect:
  status: converged
  theta: {intercept: [0.9, 1.1], a: [0.62, 0.98], b: [-0.5, -0.3]}
  parameters: {shape: [1.5, 2.5]}
