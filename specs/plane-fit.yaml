version: 1
title: Plane fit
source: >-
  简单实现线性回归和逻辑回归的梯度下降算法（上）, a tutorial that describes this fit without numbers.
description: >-
  Textbook gradient descent fits a plane to two inputs. The data is generated, and each range is
  the true coefficient give or take about 4.5 standard errors.
seed: 0
data:
  generate:
    rows: 200
    inputs:
      a: {uniform: [-1, 1]}
      b: {uniform: [-1, 1]}
    coefficients: {intercept: 1, a: 2, b: -3}
    noise: {normal: [0, 0.3]}
plugins:
  - squared_error
  - gradient_descent: {learning_rate: 0.3}
  - gradient_threshold: {tolerance: 1e-6}
  - fitted_surface_plot
  - cost_history_plot
expect:
  status: converged
  theta: {intercept: [0.9, 1.1], a: [1.83, 2.17], b: [-3.17, -2.83]}
  optimum_within: 1e-4
  cost_never_rises: true
