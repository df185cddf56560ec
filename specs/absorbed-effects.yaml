version: 1
title: Absorbed effects
description: >-
  Each of 200 firms and 10 years has an effect of its own, which is fitted but not reported. Firms
  with a larger a have lower effects, so a fit without them would get the sign of a wrong. The data
  is generated, and each range is the true coefficient give or take about 4.5 standard errors.
seed: 0
data:
  generate:
    rows: 4000
    inputs:
      firm: {uniform: [0, 200], whole: true, sorted: true}
      year: {uniform: [0, 10], whole: true}
      a: {uniform: [0, 200], sorted: true}
      b: {normal: [0, 1]}
    coefficients: {a: 2, b: -1, firm: -3, year^2: 0.1}
    noise: {normal: [0, 0.5]}
  absorb: [firm, year]
plugins:
  - squared_error
  - coefficient_plot
expect:
  status: converged
  theta: {a: [1.87, 2.13], b: [-1.04, -0.96]}
