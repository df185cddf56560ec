"""`gradfit predict`."""

import contextlib
import csv
import io
import itertools
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.cli import terminal
from gradfit.cli.arguments import Flag, ReadingFlags, Text, Texts, check_outputs, listed
from gradfit.core.errors import InputError
from gradfit.display import visible
from gradfit.files import atomic_write
from gradfit.fitting.intervals import Interval, Uncertainty, intervals
from gradfit.fitting.model import ARBITRARY, Model, load
from gradfit.tables import Chunk, ReadOptions, Table, match_column
from gradfit.tables.names import matching_columns, quoted
from gradfit.tables.spellings import numeral
from gradfit.terms.new_rows import read_weights

if TYPE_CHECKING:
    from gradfit.terms.new_rows import NewRows

MOST_REASONS = 20

Ends = Callable[["NewRows"], Interval]

_OTHER_FORMATS = (".xlsx", ".xls", ".parquet", ".feather", ".dta", ".sav", ".gz", ".zip")
_OVERFLOW = "the prediction is too large for a number"
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")


def predict(
    model_file: Annotated[Path, Flag("MODEL.json")],
    files: Annotated[list[Path], Flag("FILE...")],
    *,
    output: Annotated[Path | None, Flag("FILE.csv", "Left out, standard output.")] = None,
    id: Annotated[Texts, Flag("A,B", "Columns to copy to the output.")] = None,
    offset: Annotated[Text, Flag("COLUMN|N", "Left out, the fit's own column.")] = None,
    exposure: Annotated[Text, Flag("COLUMN|N", "The same. 1 gives rates.")] = None,
    interval: Annotated[
        Text, Flag("confidence|prediction", "Add an interval for the mean, or for a new target.")
    ] = None,
    level: Annotated[float | None, Flag("P", "The interval's level. Left out, 0.95.")] = None,
    weights: Annotated[Text, Flag("COLUMN|N", "The rows' precisions, for the interval.")] = None,
    reading: ReadingFlags,
) -> None:
    """Write a saved model's prediction for each row of a file, as CSV.

    MODEL.json comes from `gradfit fit --save`.
    """
    if interval is None and (level, weights) != (None, None):
        raise InputError("--level and --weights are for an interval. Add --interval KIND.")
    if interval == "confidence" and weights is not None:
        raise InputError("--weights is only for --interval prediction: a mean has no weight.")
    check_outputs([output], [model_file, *files])
    if output and output.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"Predictions are written as CSV, so {output} would not open. Use .csv.")
    stdout = sys.stdout
    with contextlib.ExitStack() as stack, terminal.stdout_kept_clean(), np.errstate(all="ignore"):
        model = load(model_file)
        codes = [*model.encoding.missing_values, *reading.pop("missing_values", [])]
        numeric = (own for own in model.encoding.inputs if None not in map(numeral, own.levels))
        conventions = {own.name: own.convention for own in numeric}
        options = ReadOptions(**reading, missing_values=codes, verbatim=True, expected=conventions)
        shifts = [offset, exposure, weights, model.encoding.shift and model.encoding.shift.column]
        table, carried = _open(stack, files, model, listed(id) or [], shifts, options)
        parts = model.predict_rows(table, *(_column_or_number(table, s) for s in shifts[:2]))
        ends = None
        if interval is not None:
            given = _column_or_number(table, weights)
            precisions = None if given is None else read_weights(model.encoding, table, given)
            ends = _intervals(model, interval, 0.95 if level is None else level, precisions)
        with _destination(output, stdout) as stream:
            account = _write(stream, model, parts, ends, carried, table.count)
        sentences = [*_reading_notes(model, table), *account.sentences(table)]
    for sentence in [*sentences, *([f"Wrote {output}"] if output else [])]:
        terminal.say(sentence, error=True)


def _column_or_number(table: Table, given: str | None) -> str | float | None:
    """A column's name or a number. If it could be either, the column wins."""
    if given is None or matching_columns(given, [column.name for column in table.columns]):
        return given
    return given if numeral(given) is None else float(given)


def _intervals(model: Model, kind: str, level: float, weights: Any) -> Ends:
    known = Uncertainty.from_data(model.uncertainty, model.design, model.coefficients.shape)

    def ends(part: "NewRows") -> Interval:
        own = None if weights is None else weights[part.start :][: len(part.ok)][part.ok]
        z = model.linear(part.inputs, part.offset)
        return intervals(known, model.cost, known.design(part.inputs), z, kind, level, own)

    return ends


def _write(
    stream: TextIO,
    model: Model,
    parts: Iterator["NewRows"],
    ends: Ends | None,
    carried: dict[str, Iterator[str]],
    total: int,
) -> "_RowReport":
    header = [*carried, *_prediction_columns(model, bool(ends))]
    if len(set(header)) < len(header):
        raise InputError(f"--id: the output would have a column twice: {', '.join(header)}.")
    as_cell = _as_visible_cell if stream.isatty() else _as_cell
    account = _RowReport()
    predicted = ((part, _prediction_cells(model, part, ends, as_cell)) for part in parts)
    first = list(itertools.islice(predicted, 1))  # a refusal must come before any output
    _write_rows(stream, [[as_cell(name)] for name in header])
    # Rows printed to the same terminal would garble a progress bar.
    with terminal.progress("Predicting", hidden=stream.isatty()) as advance:
        for part, cells in itertools.chain(first, predicted):
            answered = _answered(model, part)
            texts = [[*map(as_cell, itertools.islice(c, len(part.ok)))] for c in carried.values()]
            cells[:, ~answered] = ""
            _write_rows(stream, [*texts, *cells.tolist()])
            account.add(part, answered)
            advance(part.start + len(part.ok), total)
    stream.flush()
    return account


def _write_rows(stream: TextIO, columns: list[list[str]]) -> None:
    """Cells that need no quotes are joined, which is several times as fast as the csv module."""
    rows, text = zip(*columns, strict=True), "".join(map("".join, columns))
    if any(mark in text for mark in ',"\r\n') or (len(columns) == 1 and "" in columns[0]):
        # The csv module may leave a lone carriage return unquoted, where it would end the row.
        quoting: Any = csv.QUOTE_ALL if re.search("\r(?!\n)", text) else csv.QUOTE_MINIMAL
        csv.writer(stream, lineterminator="\n", quoting=quoting).writerows(rows)
    else:
        stream.write("\n".join([*map(",".join, rows), ""]))


def _open(
    stack: contextlib.ExitStack,
    files: list[Path],
    model: Model,
    ids: list[str],
    shifts: Sequence[Any],
    options: ReadOptions,
) -> tuple[Table, dict[str, Iterator[str]]]:
    """The table, and the cells of each id column as they were typed."""

    def read(text: Sequence[str]) -> Table:
        reader = terminal.read_showing_progress(files, attrs.evolve(options, text=text))
        return stack.enter_context(reader)

    categories = model.encoding.categories
    numeric = [i.name for i in model.encoding.inputs if i.name not in categories]
    # A column cannot be both numbers and text in one reading.
    twice = any(matching_columns(name, [*numeric, *filter(None, shifts)]) for name in ids)
    table = read(categories if twice else [*categories, *ids])
    names = [match_column(name, [column.name for column in table.columns]) for name in ids]
    source = read(names) if twice else table
    return table, {name: _cells(source, name) for name in names}


def _cells(table: Table, name: str) -> Iterator[str]:
    (column,) = (column for column in table.columns if column.name == name)

    def texts(chunk: Chunk) -> list[str]:
        return column.texts(chunk.values[name])

    return itertools.chain.from_iterable(table.map_chunks([name], texts))


@contextlib.contextmanager
def _destination(output: Path | None, stdout: TextIO) -> Iterator[TextIO]:
    if output:
        with atomic_write(output) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        return
    if isinstance(stdout, io.TextIOWrapper) and not stdout.isatty():
        stdout.reconfigure(encoding="utf-8", newline="")
    yield stdout


def _prediction_columns(model: Model, with_ends: bool) -> list[str]:
    classes = model.classes or ()
    labels = [f"_{label}" for label in classes] if len(classes) > 2 else [""]
    kinds = ["probability"] * bool(classes) + ["low", "high"] * with_ends
    return ["prediction", *(kind + label for kind in kinds for label in labels)]


def _answered(model: Model, part: "NewRows") -> NDArray[np.bool_]:
    """The rows that could be read, less any whose prediction overflowed."""
    answered = part.ok.copy()
    if part.probabilities is not None:
        answered[part.ok] = np.isfinite(part.probabilities).all(axis=1)
    elif model.classes is None:
        answered[part.ok] = np.isfinite(part.predictions)
    return answered


def _prediction_cells(
    model: Model, part: "NewRows", ends: Ends | None, as_cell: Callable[[str], str]
) -> NDArray[Any]:
    """The output cells, column by column, with numbers at full precision."""
    cells = np.full((len(_prediction_columns(model, bool(ends))), len(part.ok)), "", object)
    values = part.predictions.tolist()
    spell = repr if model.classes is None else {v: as_cell(str(v)) for v in set(values)}.get
    cells[0, part.ok] = np.fromiter(map(spell, values), object)
    numbers = [] if part.probabilities is None else list(part.probabilities.T)
    numbers = numbers[1:] if len(numbers) == 2 else numbers
    if ends and part.ok.any():
        numbers += [column for end in ends(part)[1:] for column in np.atleast_2d(end.T)]
    for row, column in zip(cells[::-1], numbers[::-1], strict=False):
        row[part.ok] = np.fromiter(map(repr, column.tolist()), object)
        row[np.flatnonzero(part.ok)[np.isnan(column)]] = ""
    return cells


def _as_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if not _FORMULA.match(text) or (text == text.strip() and numeral(text) is not None):
        return text
    return f"'{text}"


def _as_visible_cell(text: str) -> str:
    return visible(_as_cell(text))


def _reading_notes(model: Model, table: Table) -> list[str]:
    used = [given.name for given in model.encoding.inputs]
    columns = [column for column in table.columns if matching_columns(column.name, used)]
    notes = [*table.notes, *(note for column in columns for note in column.notes)]
    notes += model.encoding.notes
    return [f"Note: {note}" for note in notes]


@attrs.define
class _RowReport:
    """Which rows got no prediction and why, and what was filled in."""

    empty: int = 0
    arbitrary: int = 0
    first_arbitrary: int = 0
    counts: Counter[str] = attrs.Factory(Counter)
    first: dict[str, tuple[int, str]] = attrs.Factory(dict)
    imputed: Counter[str] = attrs.Factory(Counter)
    pooled: Counter[str] = attrs.Factory(Counter)

    def add(self, part: "NewRows", answered: NDArray[np.bool_]) -> None:
        self.empty += int((~answered).sum())
        if not self.arbitrary and part.arbitrary.any():
            self.first_arbitrary = part.start + int(np.flatnonzero(part.ok)[part.arbitrary][0])
        self.arbitrary += int(part.arbitrary.sum())
        self.imputed.update(part.imputed)
        self.pooled.update(part.pooled)
        for fault in part.faults:
            self.counts[fault.reason] += fault.count
            self.first.setdefault(fault.reason, (fault.row, fault.example))
        if (overflowed := np.flatnonzero(part.ok & ~answered)).size:
            self.counts[_OVERFLOW] += overflowed.size
            self.first.setdefault(_OVERFLOW, (part.start + int(overflowed[0]), ""))

    def sentences(self, table: Table) -> list[str]:
        sentences = [
            f"Note: {quoted(name)} is missing in {_rows(count)}, and was filled in as in the fit."
            for name, count in self.imputed.items()
            if count
        ]
        sentences += [
            f"Note: {quoted(name)} has a rare or new level in {_rows(count)}, which was pooled."
            for name, count in (+self.pooled).items()
        ]
        if self.arbitrary:
            rows = f"{_rows(self.arbitrary)} (first at {table.locate(self.first_arbitrary)})"
            sentences.append(f"Warning: In {rows} the prediction is {ARBITRARY}.")
        if self.empty:
            sentences.append(f"The prediction is empty in {self.empty:,} of {_rows(table.count)}:")
        for reason, count in self.counts.most_common(MOST_REASONS):
            row, example = self.first[reason]
            first = f"first at {table.locate(row)}" + (f", {quoted(example)}" if example else "")
            sentences.append(f"  {reason} in {_rows(count)} ({first}).")
        if len(self.counts) > MOST_REASONS:
            sentences.append(f"  There are {len(self.counts) - MOST_REASONS} more reasons.")
        return sentences


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
