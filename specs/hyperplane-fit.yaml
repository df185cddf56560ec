version: 1
title: Hyperplane fit
source: >-
  简单实现线性回归和逻辑回归的梯度下降算法（上）, a tutorial that describes this fit without numbers.
description: >-
  The same descent works in more dimensions than can be drawn. Of these five inputs, d has no
  effect. Each range is the true coefficient give or take about 4.5 standard errors.
seed: 0
data:
  generate:
    rows: 500
    inputs:
      a: {normal: [0, 1]}
      b: {normal: [0, 1]}
      c: {normal: [0, 1]}
      d: {normal: [0, 1]}
      e: {normal: [0, 1]}
    coefficients: {intercept: 1, a: 2, b: -3, c: 0.5, e: -1}
    noise: {normal: [0, 1]}
plugins:
  - squared_error
  - gradient_descent: {learning_rate: 0.3}
  - gradient_threshold: {tolerance: 1e-6}
  - coefficient_plot
  - residual_plot
expect:
  status: converged
  theta:
    intercept: [0.79, 1.21]
    a: [1.79, 2.21]
    b: [-3.21, -2.79]
    c: [0.29, 0.71]
    d: [-0.21, 0.21]
    e: [-1.21, -0.79]
  optimum_within: 1e-4
  cost_never_rises: true
