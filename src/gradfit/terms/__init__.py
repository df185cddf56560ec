"""From what the user has (arrays, frames, tables) to checked numeric rows.

Plain arrays need only the modules imported here. The rest are loaded when first used.
"""

from gradfit.terms.dataset import Dataset
from gradfit.terms.encoding import Encoding
from gradfit.terms.options import DataOptions
from gradfit.terms.preparing import prepare, prepare_like
from gradfit.terms.schema import Input, Shift

__all__ = ["DataOptions", "Dataset", "Encoding", "Input", "Shift", "prepare", "prepare_like"]
