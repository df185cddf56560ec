version: 1
title: Kaggle's Titanic passengers
source: The training set of Kaggle's Titanic competition.
description: >-
  Logistic regression of survival on ticket class, sex and age. The 177 passengers whose age is
  missing are dropped. The expected values are those of statsmodels and R.
data:
  supply: Download train.csv from Kaggle's Titanic competition.
  target: Survived
  features: [Pclass, Sex, Age]
plugins:
  - logistic
  - coefficient_plot
  - roc_plot
  - calibration_plot
expect:
  status: converged
  rows_used: 714
  theta:
    intercept: [5.056005, 5.056007]
    Pclass: [-1.288546, -1.288544]
    Sex=male: [-2.522132, -2.522130]
    Age: [-0.03692903, -0.03692901]
  standard_errors:
    intercept: [0.502128, 0.502129]
    Pclass: [0.139259, 0.139260]
    Sex=male: [0.2072829, 0.2072831]
    Age: [0.00762766, 0.00762767]
  scores: {deviance: [647.290, 647.292], accuracy: [0.7885, 0.7886]}
  optimum_within: 1e-6
