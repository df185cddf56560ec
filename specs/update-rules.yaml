version: 1
title: Update rules in a narrow valley
description: >-
  x lies far from zero, so the intercept and the slope trade off and the cost is a long, narrow
  valley. Plain descent must keep its rate small enough for the steep walls, and then crawls along
  the floor. Momentum and Adam gather speed along it, and overshoot. The automatic solver works in
  coordinates in which the valley is a round bowl. All four reach the same optimum.
seed: 0
data:
  generate:
    rows: 50
    inputs:
      x: {steps: [2, 5]}
    coefficients: {intercept: 4, x: 1}
    noise: {normal: [0, 0.3]}
initial_theta: [0, 0]
plugins:
  - squared_error
  - gradient_threshold: {tolerance: 1e-6}
expect:
  status: converged
  optimum_within: 1e-3
sweep:
  plugin:
    - gradient_descent: {learning_rate: 0.1}
    - momentum: {learning_rate: 0.1, momentum: 0.9}
    - adam: {learning_rate: 0.5}
    - automatic_solver
runs:
  - when: {plugin: gradient_descent}
    label: plain descent
    expect:
      cost_never_rises: true
      iterations: {above: [momentum, Adam]}
  - when: {plugin: momentum}
    label: momentum
    expect: {cost_never_rises: false}
  - when: {plugin: adam}
    label: Adam
    expect: {cost_never_rises: false}
  - when: {plugin: automatic_solver}
    label: automatic solver
    expect:
      iterations: [1, 3]
      optimum_within: 1e-10
