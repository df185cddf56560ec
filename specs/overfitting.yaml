version: 1
title: Overfitting
description: >-
  Polynomials of rising degree are fitted to 30 noisy points from a cubic. The error on the
  training rows falls with every degree. The error on held-out rows falls as far as the true
  degree, and then climbs. A little ridge gives up some training error, and wins most of the
  held-out error back.
seed: 0
data:
  generate:
    rows: 30
    inputs:
      x: {steps: [-1, 1]}
    coefficients: {x: -3, x^3: 5}
    noise: {normal: [0, 0.3]}
plugins:
  - polynomial
  - ridge: {strength: 0}
  - fit_plot
cv: 5
expect:
  status: converged
sweep:
  polynomial.degree: [1, 3, 9, 15]
  ridge.strength: [0, 0.001]
runs:
  - when: {polynomial.degree: 3, ridge.strength: 0}
    expect:
      scores:
        r_squared: {above: "degree 1, ridge 0", below: "degree 9, ridge 0"}
      held_out:
        rmse: {below: ["degree 1, ridge 0", "degree 15, ridge 0"]}
  - when: {polynomial.degree: 15, ridge.strength: 0}
    expect:
      scores:
        r_squared: {above: ["degree 9, ridge 0", "degree 15, ridge 0.001"]}
      held_out:
        rmse: {above: "degree 15, ridge 0.001"}
