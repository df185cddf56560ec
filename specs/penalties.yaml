version: 1
title: What a penalty does
description: >-
  Only two of six inputs affect the target. Ridge shrinks every coefficient, and lasso also sets
  the four useless ones to exactly zero.
seed: 0
data:
  generate:
    rows: 60
    inputs:
      a: {normal: [0, 1]}
      b: {normal: [0, 1]}
      c: {normal: [0, 1]}
      d: {normal: [0, 1]}
      e: {normal: [0, 1]}
      f: {normal: [0, 1]}
    coefficients: {a: 3, b: -2}
    noise: {normal: [0, 1]}
plugins:
  - gradient_descent: {learning_rate: 0.3}
  - coefficient_plot
expect:
  status: converged
  cost_never_rises: true
sweep:
  plugin:
    - squared_error  # the default cost, with no penalty
    - ridge: {strength: 1}
    - lasso: {strength: 0.5}
runs:
  - when: {plugin: squared_error}
    label: no penalty
    expect:
      theta: {a: [2.4, 3.6], b: [-2.6, -1.4]}
      scores:
        r_squared: {above: [ridge, lasso]}
  - when: {plugin: ridge}
    label: ridge
    expect:
      theta: {a: [1, 2], b: [-1.5, -0.5]}  # about 1 / (1 + strength) of the truth
      optimum_within: 1e-4
  - when: {plugin: lasso}
    label: lasso
    expect:
      theta: {a: [1.9, 3.1], b: [-2.1, -0.9], c: 0, d: 0, e: 0, f: 0}  # about 0.5 nearer to zero
