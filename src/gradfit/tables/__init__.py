"""Reading the tables people have: one reader for `fit`, `predict` and specs."""

from gradfit.tables.names import match_column
from gradfit.tables.options import ReadOptions
from gradfit.tables.reading import read_strings, read_table
from gradfit.tables.spellings import flag_value, is_missing_word
from gradfit.tables.table import Chunk, Column, MemoryTable, Table

__all__ = [
    "Chunk",
    "Column",
    "MemoryTable",
    "ReadOptions",
    "Table",
    "flag_value",
    "is_missing_word",
    "match_column",
    "read_strings",
    "read_table",
]
