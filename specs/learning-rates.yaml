version: 1
title: Learning rates
description: >-
  One line, fitted at four learning rates. Too small a rate crawls. The largest stable rate is 2
  divided by the Hessian's largest eigenvalue, which is 0.914 for these inputs. Just under it the
  descent zigzags and is slow again, and over it the cost grows without bound.
seed: 0
data:
  generate:
    rows: 50
    inputs:
      x: {steps: [0, 2]}
    coefficients: {intercept: 1, x: 3}
    noise: {normal: [0, 0.3]}
plugins:
  - squared_error
  - gradient_descent
  - gradient_threshold: {tolerance: 1e-5}
  - iteration_cap: {iterations: 2000}
  - cost_contour_plot
sweep:
  gradient_descent.learning_rate: [0.002, 0.5, 0.9, 1.2]
runs:
  - when: {gradient_descent.learning_rate: 0.002}
    label: too small
    expect:
      status: capped
      cost_never_rises: true
      cost: {above: right}
  - when: {gradient_descent.learning_rate: 0.5}
    label: right
    expect:
      status: converged
      cost_never_rises: true
      optimum_within: 1e-3
      iterations: {below: [too small, near the limit]}
  - when: {gradient_descent.learning_rate: 0.9}
    label: near the limit
    expect:
      status: converged
      cost_never_rises: true
      optimum_within: 1e-3
  - when: {gradient_descent.learning_rate: 1.2}
    label: too large
    expect:
      status: diverged
      cost_never_rises: false
      iterations: [1, 10]
