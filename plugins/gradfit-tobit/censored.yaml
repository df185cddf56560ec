version: 2
title: A censored target
description: >-
  Values below 0 are recorded as 0, which would pull the slopes of least squares towards 0. The data
  is generated, and each range is the true value give or take about 4.5 standard errors.
seed: 0
data:
  generate:
    rows: 2000
    inputs:
      a: {uniform: [-1, 1]}
      b: {normal: [0, 1]}
    coefficients: {intercept: 0.5, a: 1.5, b: -0.8}
    noise: {normal: [0, 2]}
    outcome: {censored: [0, .inf]}
plugins:
  - tobit: {lower: 0}
expect:
  status: converged
  theta: {intercept: [0.26, 0.74], a: [1.11, 1.89], b: [-1.03, -0.57]}
  parameters: {scale: [1.8, 2.2]}
