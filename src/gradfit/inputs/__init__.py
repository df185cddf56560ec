"""From what the user has (arrays, frames, tables) to checked numeric rows."""

from gradfit.inputs.dataset import DataOptions, Dataset, prepare

__all__ = ["DataOptions", "Dataset", "prepare"]
