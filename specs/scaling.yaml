version: 1
title: Why scaling matters
description: >-
  One line is fitted to a raw column and to the same column standardised, each at two learning
  rates. The raw column allows only a tiny rate, at which the descent crawls.
seed: 0
data:
  generate:
    rows: 50
    inputs:
      area: {steps: [30, 150]}
    coefficients: {intercept: 80, area: 2}
    noise: {normal: [0, 10]}
plugins:
  - gradient_descent
  - gradient_threshold: {tolerance: 1e-5}
  - iteration_cap: {iterations: 2000}
  - cost_contour_plot: {equal_axes: true}
sweep:
  plugin: [squared_error, standardize]  # squared_error is the default, so it changes nothing
  gradient_descent.learning_rate: [0.0001, 0.5]
runs:
  - when: {plugin: squared_error, gradient_descent.learning_rate: 0.0001}
    label: raw, rate 0.0001
    expect:
      status: capped
      theta: {intercept: [0, 5]}  # the truth is 80
  - when: {plugin: squared_error, gradient_descent.learning_rate: 0.5}
    label: raw, rate 0.5
    expect: {status: diverged}
  - when: {plugin: standardize, gradient_descent.learning_rate: 0.0001}
    label: scaled, rate 0.0001
    expect: {status: capped}
  - when: {plugin: standardize, gradient_descent.learning_rate: 0.5}
    label: scaled, rate 0.5
    expect:
      status: converged
      iterations: 25  # the gradient starts near 260, and each step halves it
      optimum_within: 1e-4
