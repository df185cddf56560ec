version: 1
title: The cost curve J(θ)
source: >-
  吴恩达机器学习课程CODE1：线性回归算法（应用平方误差与梯度下降）, a tutorial that follows Andrew Ng's
  machine learning course.
description: >-
  With one coefficient and no intercept, the cost of these five points is exactly
  J(θ) = 2θ² − 4θ + 2. Descent reaches its lowest point, (1, 0), from either side. The curve is
  drawn from the cost plugin, not from the formula.
notes:
  - The tutorial's text says once that J is lowest at θ = 0. It is lowest at θ = 1.
data:
  columns: [x, y]
  rows: [[0, 0], [1, 1], [1, 1], [3, 3], [3, 3]]
fit_intercept: false
plugins:
  - squared_error
  - gradient_descent: {learning_rate: 0.1}
  - gradient_threshold: {tolerance: 1e-5}
  - cost_curve_plot: {span: [0, 2]}
expect:
  status: converged
  theta: {x: [0.99999, 1.00001]}
  cost: [0, 1e-10]
  iterations: 26  # the gradient starts at ±4, and each step multiplies it by 0.6
  cost_never_rises: true
sweep:
  initial_theta: [[0], [2]]
runs:
  - {when: {initial_theta: [0]}, label: from the left}
  - {when: {initial_theta: [2]}, label: from the right}
