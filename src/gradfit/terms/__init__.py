"""From what the user has (arrays, frames, tables) to checked numeric rows.

Plain arrays need only the modules imported here. The rest are loaded when first used.
"""

from gradfit.terms.dataset import Dataset
from gradfit.terms.encoding import Encoding, Input, Shift
from gradfit.terms.ingestion import prepare
from gradfit.terms.options import DataOptions

__all__ = ["DataOptions", "Dataset", "Encoding", "Input", "Shift", "prepare"]
