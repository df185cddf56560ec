version: 1
title: Claim amounts
description: >-
  The Tweedie cost fits amounts of which about half are exactly 0. The data is generated, and each
  range is the true coefficient give or take about 4.5 standard errors.
seed: 0
data:
  generate:
    rows: 2000
    inputs:
      a: {uniform: [-1, 1]}
      b: {normal: [0, 1]}
    coefficients: {intercept: 1, a: 0.8, b: -0.4}
    outcome: {tweedie: [1.5, 5]}
plugins:
  - tweedie: {power: 1.5}
  - coefficient_plot
expect:
  status: converged
  theta: {intercept: [0.82, 1.18], a: [0.49, 1.11], b: [-0.58, -0.22]}
