"""Every race, by name."""

from benchmarks import dense, doors, penalised, tables, textbook

RACES = dense.RACES | penalised.RACES | tables.RACES | textbook.RACES | doors.RACES
