version: 1
title: Who survived the Titanic
source: The British Board of Trade's counts, as given by Dawson (1995).
description: >-
  Logistic regression of survival on class, sex and age, for all 2,201 people aboard. Each row
  stands for a number of people. Coefficients are log odds against an adult woman in first class.
data:
  target: Survived
  counts: People
  columns: [Class, Sex, Age, Survived, People]
  rows:
    - [1st, Male, Adult, 0, 118]
    - [1st, Male, Adult, 1, 57]
    - [1st, Female, Adult, 0, 4]
    - [1st, Female, Adult, 1, 140]
    - [1st, Male, Child, 1, 5]
    - [1st, Female, Child, 1, 1]
    - [2nd, Male, Adult, 0, 154]
    - [2nd, Male, Adult, 1, 14]
    - [2nd, Female, Adult, 0, 13]
    - [2nd, Female, Adult, 1, 80]
    - [2nd, Male, Child, 1, 11]
    - [2nd, Female, Child, 1, 13]
    - [3rd, Male, Adult, 0, 387]
    - [3rd, Male, Adult, 1, 75]
    - [3rd, Female, Adult, 0, 89]
    - [3rd, Female, Adult, 1, 76]
    - [3rd, Male, Child, 0, 35]
    - [3rd, Male, Child, 1, 13]
    - [3rd, Female, Child, 0, 17]
    - [3rd, Female, Child, 1, 14]
    - [Crew, Male, Adult, 0, 670]
    - [Crew, Male, Adult, 1, 192]
    - [Crew, Female, Adult, 0, 3]
    - [Crew, Female, Adult, 1, 20]
plugins:
  - logistic
  - coefficient_plot
  - roc_plot
expect:
  status: converged
  theta:
    intercept: [2.04383, 2.04385]
    Class=2nd: [-1.01810, -1.01808]
    Class=3rd: [-1.77777, -1.77775]
    Class=Crew: [-0.85769, -0.85767]
    Sex=Male: [-2.42007, -2.42005]
    Age=Child: [1.06153, 1.06155]
  scores: {deviance: [2210.055, 2210.065]}
  optimum_within: 1e-6
