"""Models as versioned JSON."""

from gradfit.saving.document import FORMAT_VERSION, read_model, write_model

__all__ = ["FORMAT_VERSION", "read_model", "write_model"]
