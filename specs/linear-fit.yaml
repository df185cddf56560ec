version: 1
title: Linear fit
source: >-
  吴恩达机器学习课程CODE1：线性回归算法（应用平方误差与梯度下降）, a tutorial that follows Andrew Ng's
  machine learning course.
description: >-
  Textbook gradient descent fits a line, once from the tutorial's start and once from zero. The
  first run's ranges exclude its start, so a descent that never moved would fail. The second
  run's hold the tutorial's only stated answer, the line y = x.
notes:
  - >-
    The data is a stand-in, as the tutorial does not publish its own. x takes 50 even steps from 0
    to 10, and y is x plus normal noise of standard deviation 0.5 from numpy's default_rng(0).
  - >-
    The tutorial tests the gradient without its absolute value, so any negative gradient stops it:
    on this data, at iteration 0. gradfit tests the absolute value.
  - The tutorial's picture draws y = x, whatever was fitted. This one draws the fitted line.
  - >-
    The tutorial's loop has no cap, so with too large a learning rate it never ends. Every gradfit
    fit has a cap and a divergence check.
  - The tutorial shows its picture in a window. Add --show for that.
data: {file: linear-fit.csv}
plugins:
  - squared_error
  - gradient_descent: {learning_rate: 0.001}
  - gradient_threshold: {tolerance: 0.001}
  - fit_plot:
      marker: x
      point_color: black
      line_color: red
      point_label: Training Data
      line_label: Prediction
      legend: upper left
expect:
  status: converged
  cost_never_rises: true
  optimum_within: 0.01
sweep:
  initial_theta: [[0, 1], [0, 0]]
runs:
  - when: {initial_theta: [0, 1]}
    label: from (0, 1)
    expect:
      theta: [[-0.24, -0.21], [1.05, 1.065]]
  - when: {initial_theta: [0, 0]}
    label: from (0, 0)
    expect:
      theta: [[-0.65, 0.65], [0.89, 1.11]]  # 4.5 standard deviations over seeds
