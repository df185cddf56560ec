"""Reading the tables people have: one reader for `fit`, `predict` and specs."""

from gradfit.tables.names import listed, match_column, matching_columns
from gradfit.tables.options import ReadOptions
from gradfit.tables.reading import read_strings, read_table, read_text
from gradfit.tables.source import Batch, Source
from gradfit.tables.spellings import flag_value, is_missing_word, numeral
from gradfit.tables.table import Chunk, Column, MemoryTable, Table

__all__ = [
    "Batch",
    "Chunk",
    "Column",
    "MemoryTable",
    "ReadOptions",
    "Source",
    "Table",
    "flag_value",
    "is_missing_word",
    "listed",
    "match_column",
    "matching_columns",
    "numeral",
    "read_strings",
    "read_table",
    "read_text",
]
