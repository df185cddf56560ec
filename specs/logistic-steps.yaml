version: 1
title: Logistic regression, from one step to the boundary
description: >-
  The same descent is stopped after 1, 10 and 1,000 steps. The first step can be checked by hand.
data:
  columns: [a, b, y]
  rows:
    - [2, 0, 1]
    - [1, 2, 1]
    - [0, 1, 1]
    - [3, 1, 1]
    - [-1, -1, 1]
    - [-2, 1, 0]
    - [-1, -2, 0]
    - [0, -2, 0]
    - [-3, 0, 0]
    - [1, 1, 0]
plugins:
  - logistic
  - gradient_descent: {learning_rate: 0.2}
  - steps: {n: 1}
  - worked_steps: {steps: 1}
  - boundary_plot
expect:
  cost_never_rises: true
sweep:
  steps.n: [1, 10, 1000]
runs:
  - when: {steps.n: 1}
    label: 1 step
    expect:
      # 0.2 times the mean of (y − 0.5) times each column: 0, 0.5 and 0.25
      theta: [[-1e-12, 1e-12], [0.099999, 0.100001], [0.049999, 0.050001]]
  - when: {steps.n: 10}
    label: 10 steps
    expect:
      cost: {below: 1 step, above: "1,000 steps"}
  - when: {steps.n: 1000}
    label: 1,000 steps
    expect: {optimum_within: 1e-4}
