"""Make the README's picture: `python -m website.readme_picture`, from the project's root."""

from pathlib import Path

import numpy as np

import gradfit
from gradfit_plugins import DescentAnimation, GradientDescent

if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.uniform(0, 3, 60)
    y = 4 + 1.5 * x + random.normal(0, 0.5, 60)
    plugins = [GradientDescent(learning_rate=0.45), DescentAnimation(frames=45)]
    folder = Path(__file__).parents[1] / "docs" / "images"
    print(*gradfit.fit(x, y, initial_theta=[0, 0.5], plugins=plugins, output=folder).files)
