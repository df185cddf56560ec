"""From what the user has (arrays, frames, tables) to checked numeric rows.

Plain arrays need only the modules imported here. The rest are loaded when first used.
"""

from gradfit.inputs.dataset import Dataset
from gradfit.inputs.encoding import Encoding, Input, Shift
from gradfit.inputs.options import DataOptions
from gradfit.inputs.preparing import prepare, prepare_like

__all__ = ["DataOptions", "Dataset", "Encoding", "Input", "Shift", "prepare", "prepare_like"]
