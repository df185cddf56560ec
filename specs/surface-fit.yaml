version: 1
title: Surface fit
source: >-
  简单实现线性回归和逻辑回归的梯度下降算法（上）, a tutorial that describes this fit without numbers.
description: >-
  Textbook gradient descent fits a curved surface to two inputs, with their squares and their
  product as features. The data is generated, and each range is the true coefficient give or take
  about 4.5 standard errors.
seed: 0
data:
  generate:
    rows: 300
    inputs:
      a: {uniform: [-1, 1]}
      b: {uniform: [-1, 1]}
    coefficients: {intercept: 1, a: 0.5, b: -1, a^2: 2, a*b: 1.5, b^2: -1}
    noise: {normal: [0, 0.2]}
plugins:
  - polynomial: {degree: 2}
  - squared_error
  - gradient_descent: {learning_rate: 0.5}
  - gradient_threshold: {tolerance: 1e-6}
  - fitted_surface_plot
  - cost_history_plot
expect:
  status: converged
  theta:
    intercept: [0.9, 1.1]
    a: [0.41, 0.59]
    b: [-1.09, -0.91]
    a^2: [1.82, 2.18]
    a*b: [1.34, 1.66]
    b^2: [-1.18, -0.82]
  optimum_within: 1e-4
  cost_never_rises: true
