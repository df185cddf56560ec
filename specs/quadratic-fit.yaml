version: 1
title: Quadratic fit
source: >-
  简单实现线性回归和逻辑回归的梯度下降算法（上）, a tutorial that follows Andrew Ng's machine learning
  course.
description: >-
  Textbook gradient descent fits a parabola to 100 noisy points. The ranges for θ reach 4.5
  standard deviations over 20,000 seeds, so the spec also passes with --seed.
notes:
  - The tutorial gives no learning rate. This spec uses 0.1; descent diverges above about 1.3.
  - >-
    The tutorial codes the cost's factor as 1/2*m, which is m/2. Its own gradient needs 1/(2m),
    which gradfit uses. With m/2 the cost would be 10,000 times the range expected here.
  - >-
    The noise is uniform on [0, 1), so its mean is 0.5 and the intercept tends to 2.5, not to the
    tutorial's 2.
  - >-
    The tutorial's loop has no cap, so with too large a learning rate it never ends. Every gradfit
    fit has a cap and a divergence check.
seed: 0
data:
  generate:
    rows: 100
    inputs:
      x: {uniform: [0, 1], sorted: true}
    coefficients: {intercept: 2, x: 3, x^2: 4}
    noise: {uniform: [0, 1]}
initial_theta: [1, 1, 1]
plugins:
  - polynomial: {degree: 2}
  - squared_error
  - gradient_descent: {learning_rate: 0.1}
  - gradient_threshold: {tolerance: 1e-5}
  - iteration_cap: {iterations: 100000}
  - fit_plot: {point_color: blue, line_color: red}
  - cost_history_plot
expect:
  status: converged
  theta: {intercept: [2.1, 2.9], x: [1.15, 4.85], x^2: [2.2, 5.8]}
  cost: [0.022, 0.059]  # about half the noise's variance of 1/12
  optimum_within: 0.01
  cost_never_rises: true
