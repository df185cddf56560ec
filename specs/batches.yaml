version: 1
title: Batch against stochastic descent
description: >-
  Three runs take 200 steps each, with the gradient of all 200 rows, of 10 rows, and of one row.
  Smaller batches do less work for a step, and wander more around the optimum.
seed: 0
data:
  generate:
    rows: 200
    inputs:
      x: {uniform: [-1, 2]}
    coefficients: {intercept: 2, x: 3}
    noise: {normal: [0, 1]}
plugins:
  - gradient_descent: {learning_rate: 0.1}
  - batches: {size: 200}
  - steps: {n: 200}
  - cost_contour_plot
expect:
  iterations: 200
sweep:
  batches.size: [200, 10, 1]
runs:
  - when: {batches.size: 200}
    label: all 200 rows
    expect:
      cost_never_rises: true
      optimum_within: 1e-3
      cost: {below: [10 rows, 1 row]}
  - when: {batches.size: 10}
    label: 10 rows
    expect: {cost_never_rises: false, optimum_within: 0.4}
  - when: {batches.size: 1}
    label: 1 row
    expect: {cost_never_rises: false, optimum_within: 1.2}
