"""What one cell can mean: a missing value, a yes or no, a number or a date."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, date, datetime
from math import copysign, inf, isfinite, isnan, log10, nan
from typing import Literal

CellType = Literal["missing", "number", "date", "word"]

# A type, a unit, and the value under each of two conventions: decimal point or comma for a number,
# day or month first for a date. A value is NaN where that convention cannot read the cell.
Reading = tuple[CellType, str, float, float]

ZONED = "UTC"  # the unit of a date that has a time zone

_MISSING: Reading = ("missing", "", nan, nan)
_WORD: Reading = ("word", "", nan, nan)

_PLAINLY_MISSING = frozenset(
    {"NA", "NaN", "nan", "NAN", "-nan", "NaT", "<NA>", "N/A", "n/a", "N/a", "N.A.", "n.a.", "?"}
    | {"NULL", "null", "Null", "(null)", "\\N", "#N/A", "#NA", "#NV", "#DIV/0!", "#VALUE!"}
    | {"#NUM!", "#REF!", "#NAME?", "#NULL!"}
)
# Among numbers these can only mean "missing", but among words they are often a category.
_MISSING_WORDS = frozenset(
    {word.lower() for word in _PLAINLY_MISSING}
    | {"", "none", "nil", "missing", "-", "--", "---", "–", "—", ".", "..", "...", "…"}
)

FLAG_PAIRS = (
    *(("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t")),
    *(("nein", "ja"), ("falsch", "wahr"), ("non", "oui"), ("faux", "vrai"), ("否", "是")),
)
FLAGS = {word: value for pair in FLAG_PAIRS for value, word in enumerate(pair)}

# Text copied from a web page brings no-break and zero-width spaces, and direction marks.
_INVISIBLE = str.maketrans("\u00a0\u202f\u2009", "   ", "\u200b\u200e\u200f\u2060\ufeff")
_TYPOGRAPHY = str.maketrans("０１２３４５６７８９．，＋－％−–’", "0123456789.,+-%--'")
_CURRENCY = r"(?:US|[ACR])?\$|[€£¥￥₹₩₽₺₪]|USD |EUR |GBP |CHF "
_PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_FORMATTED_NUMBER = re.compile(
    rf"(?P<before>(?:[-+(] ?)?(?:(?P<currency>{_CURRENCY}) ?[-+(]?)?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?)(?:[eE](?P<exponent>[-+]?[0-9]{1,4}))?"
    rf"(?P<unit> ?(?:{_CURRENCY}|[%元]|°[CF]?|[kmµ]?g|[kcm]m|ml|lbs?)| [^\W\d][\w/]{{0,9}})?"
    r"(?P<after>[-)]?)"
)
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) *-|- *({_CURRENCY})")
_ONE_RUN_OF_DIGITS = re.compile(r"\D{0,12}[0-9][0-9.,' ]{0,40}\D{0,12}")
_WITH_POINT = re.compile(
    r"(?:\d*|[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?"
)
_WITH_COMMA = re.compile(r"(?:\d*|[1-9]\d{0,2}([. '])\d{3}(?:\1\d{3})*)(?:,\d*)?")
_FROM_POINT = str.maketrans("", "", ", '")
_FROM_COMMA = str.maketrans(",", ".", ". '")
_INFINITE = {
    sign + word: -inf if sign == "-" else inf
    for sign in ("", "+", "-")
    for word in ("inf", "infinity", "∞")
}

_CLOCK = r"(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([AaPp])(?:[Mm]|\. ?[Mm]\.))?"
_TIME = re.compile(_CLOCK)
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_WEEKDAY = r"(?i:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?,? )"
# 10:00-11:00 is a span of time, so a zone behind UTC needs a space or a name before it.
_ZONE = (
    r"(?P<zone>(?: UTC| GMT|Z)?(?:(?:(?<=[CT])|(?: |(?=\+))(?=.\d\d:?\d\d))"
    r"(?P<sign>[-+])(?P<ahead>0?\d|1[0-4])(?::?(?P<minutes>[0-5]\d))?)?)"
)
_DATE = re.compile(
    rf"{_WEEKDAY}?(?:(?P<a>\d{{1,4}}|[A-Za-z]{{3,9}})"
    r"(?:[-/.年]|\.?  ?|(?<=\d)(?=[A-Za-z]{3}(?:19|20)\d\d))(?P<b>\d{1,2}|[A-Za-z]{3,9})"
    r"(?:[-/.月]|[.,]? |(?<=\d[A-Za-z]{3}))(?P<c>\d{1,4})日?"
    r"|(?P<year>[12]\d{3}(?=-)|(?:19|20)\d\d)[-Mm](?P<month>\d\d)"
    r"|(?P<name>[A-Za-z]{3,9}(?=[ -])|\d\d?(?=/(?:19|20)))[ /-](?P<named_year>\d{4}))"
    rf"(?:(?:[T:]|,?  ?)(?P<time>{_CLOCK}){_ZONE})?"
)
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {name[:n]: month for month, name in enumerate(_MONTH_NAMES, 1) for n in (3, 4, 9)}
# Most text is told from a value by its start, which spares it the slower patterns.
_STARTS = "|".join([*(name[:3] for name in _MONTH_NAMES), _WEEKDAY, _CURRENCY, "inf"])
_WHOLE = "|".join(re.escape(word) for word in sorted(_MISSING_WORDS))
MAYBE_MISSING = re.compile(rf"(?i)^(?:{_WHOLE})$")
MAYBE_A_VALUE = re.compile(rf"(?i)^(?:[^a-z]|{_STARTS}|(?:{_WHOLE})$)")
_LONGEST_VALUE = 64
_EPOCH = date(1970, 1, 1).toordinal()

DAYS = "days"
UNIT_MEANINGS = {
    DAYS: "durations are counted in days",
    "%": "percentages are read as fractions, so that 50% is 0.5",
    "h:mm": "times are read as hours, so that 18:30 is 18.5",
    "h:mm:ss": "times are read as hours, so that 18:30:00 is 18.5",
    "yy": "two-digit years are read as 1969 to 2068, and as the last part of a date",
}


def clean(cell: str) -> str:
    """A cell without surrounding spaces or invisible marks, and with one spelling of accents."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).translate(_INVISIBLE)
    return cell.strip()


def numeral(word: str) -> float | None:
    """The finite number that this spells plainly, such as `+2` or `1e3`, or else None."""
    try:
        number = nan if word[:1].isalpha() else float(word)
    except ValueError:
        return None
    return number if isfinite(number) and "_" not in word else None


def is_missing_word(word: str) -> bool:
    """Whether this is a usual spelling of a missing value, such as `NA`, `?` or `None`."""
    return word.strip().lower() in _MISSING_WORDS


def is_plainly_missing(word: str) -> bool:
    """Whether it most likely means "missing" even among categories, as `None` does not."""
    return word in _PLAINLY_MISSING


def is_currency(unit: str) -> bool:
    return any(re.fullmatch(_CURRENCY, spelling) for spelling in (unit, unit + " "))


def flag_value(word: str) -> int | None:
    """1 for a word like yes or true, 0 for no or false, in any case. None for other words."""
    return FLAGS.get(word.strip().lower())


def are_flags(words: Iterable[str]) -> bool:
    """Whether these all say yes or no. `F` alone may be a sex, and `N` with `T` anything."""
    folded = {word.lower() for word in words}
    letters = {word for word in folded if len(word) == 1 and word.isascii()}
    if not folded <= FLAGS.keys():
        return False
    both_answers = len({FLAGS[word] for word in folded}) == 2
    return not letters or (both_answers and (letters <= {"y", "n"} or letters <= {"t", "f"}))


def read_cell(cell: str) -> Reading:
    """Every way to read a clean cell."""
    if _PLAIN_NUMBER.fullmatch(cell):
        value = float(cell)
        if "." not in cell:
            return "number", "", value, value
        if cell[-4:-3] != ".":
            return "number", "", value, nan
    elif (folded := cell.lower()) in _MISSING_WORDS:
        return _MISSING
    elif folded in _INFINITE:
        return "number", "", _INFINITE[folded], _INFINITE[folded]
    elif len(cell) > _LONGEST_VALUE or not MAYBE_A_VALUE.match(cell):
        return _WORD
    elif not cell.isascii():
        cell = cell.translate(_TYPOGRAPHY)
    return _read_date(cell) or _read_number(cell) or _read_time(cell) or _WORD


def scale_of(cell: str) -> list[tuple[float, int]]:
    """Under each convention, the sign and the power of ten that turn its digits into its value.

    The sign is NaN if no such pair exists, as for a date, a time or a number with an exponent.
    """
    cell_type, _, *values = read_cell(cell) if _ONE_RUN_OF_DIGITS.fullmatch(cell) else _WORD
    digits = cell_type == "number" and int(re.sub(r"\D", "", cell))
    return [
        (copysign(1, value), round(log10(abs(value)) - log10(digits)))
        if digits and 0 < abs(value) < inf
        else (nan, 0)
        for value in values
    ]


def _read_number(cell: str) -> Reading | None:
    if match := _ACCOUNTING_ZERO.fullmatch(cell):
        return "number", (match[1] or match[2]).strip(), 0.0, 0.0
    if not (match := _FORMATTED_NUMBER.fullmatch(cell)):
        return None
    before, currency, digits, exponent, suffix, after = match.groups("")
    minuses = before.count("-") + before.count("(") + after.count("-")
    if minuses > 1 or ("(" in before) != (after == ")"):
        return None
    unit = currency.strip() + suffix.strip()
    if after == ")" and suffix.strip().isalpha():
        return None  # "(2 rows)" is a remark, not a negative amount.
    # Scaling in the text keeps a percentage correctly rounded.
    sign, power = "-" * minuses, int(exponent or 0) - 2 * (unit == "%")
    point = comma = nan
    if _WITH_POINT.fullmatch(digits) and not (exponent and "," in digits):
        point = float(f"{sign}{digits.translate(_FROM_POINT)}e{power}")
    if _WITH_COMMA.fullmatch(digits) and not (exponent and "." in digits):
        comma = float(f"{sign}{digits.translate(_FROM_COMMA)}e{power}")
    return None if isnan(point) and isnan(comma) else ("number", unit, point, comma)


def _read_time(cell: str) -> Reading | None:
    """A time of day or a duration, in hours."""
    if not (match := _TIME.fullmatch(cell)):
        return None
    hours, minutes, seconds, half = match.groups("")
    if half and int(hours) > (23 if half in "Pp" else 12):
        return None
    hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
    value = (hour * 3600 + int(minutes) * 60 + float(seconds or 0)) / 3600
    return "number", "h:mm:ss" if seconds else "h:mm", value, value


def _read_date(cell: str) -> Reading | None:
    if _ISO.match(cell):
        try:
            moment = datetime.fromisoformat(cell.removesuffix(" UTC"))
        except ValueError:
            pass  # The wider pattern below also knows "2024-01-05 3:30 PM".
        else:
            days = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400
            return "date", ZONED * (bool(moment.tzinfo) or cell.endswith("UTC")), days, days
    if not (match := _DATE.fullmatch(cell)):
        return None
    a = match["a"] or match["year"] or match["named_year"]
    b, c = match["b"] or match["month"] or match["name"], match["c"] or "1"
    if len(a) == 4 and a.isdigit():
        year, orders = a, [(b, c), (b, c)]
    elif a.isalpha() or b.isalpha():
        year, orders = c, [(a, b) if a.isalpha() else (b, a)] * 2
    elif " " in (day := cell[match.start("a") : match.end("c")]) or ("." in day and len(day) < 8):
        return None  # Numbers side by side, or a version such as 1.2.10.
    else:
        year, orders = c, [(b, a), (a, b)]
    seconds = 0.0
    if match["time"]:
        if not (time := _read_time(match["time"])) or time[2] > 24:
            return None
        ahead = 3600 * int(match["ahead"] or 0) + 60 * int(match["minutes"] or 0)
        seconds = round(time[2] * 3600, 6) + (ahead if match["sign"] == "-" else -ahead)
    first, second = ((_days(year, *order) * 86400 + seconds) / 86400 for order in orders)
    # A cell has only one unit, so ZONED would hide the "yy" that marks a guessed century.
    if (isnan(first) and isnan(second)) or (match["zone"] and len(year) == 2):
        return None
    return "date", ZONED if match["zone"] else "yy" * (len(year) == 2), first, second


def _days(year: str, month: str, day: str) -> float:
    if len(year) == 2:
        year = ("19" if int(year) >= 69 else "20") + year
    try:
        days = date(int(year), _MONTHS.get(month.lower()) or int(month), int(day)).toordinal()
    except ValueError:
        return nan
    return days - _EPOCH if len(year) == 4 else nan
