"""Whether a column is numbers, dates, a flag or text, by how many of its cells look like each."""

from gradfit.tables.cells import FEW, Profile
from gradfit.tables.options import ReadOptions
from gradfit.tables.spellings import CellType, are_flags
from gradfit.tables.table import Kind

_STRAY_SPELLINGS = 5


def kind_of(profile: Profile, options: ReadOptions) -> Kind:
    """What a column is, unless it is declared to be text."""
    cell_type = value_type(profile)
    if cell_type is None:
        if profile.tallies.keys() != {"word"}:
            return "text" if profile.tallies else min(profile.parsed, default="number")
        words = profile.tallies["word"].spellings
        return "flag" if len(words) <= FEW and are_flags(words) else "text"
    if is_padded(profile, options):
        return "text"
    others = [tally for other, tally in profile.tallies.items() if other != cell_type]
    few_spellings = sum(len(tally.spellings) for tally in others) <= _STRAY_SPELLINGS
    if few_spellings or 10 * sum(tally.count for tally in others) <= profile.count(cell_type):
        return "date" if cell_type == "date" else "number"
    return "text"


def value_type(profile: Profile) -> CellType | None:
    """Number or date, if there are too many of those for the column to be plain categories."""
    cell_type: CellType = "date" if profile.count("date") > profile.count("number") else "number"
    if not (values := profile.tallies.get(cell_type)):
        return None
    distinct = len(values.spellings)
    if 1 < distinct <= len(values.units) < min(values.count, FEW) and all(values.units):
        return None  # "1 low", "2 high"
    if not (words := profile.tallies.get("word")) or values.count >= words.count:
        return cell_type
    if values.spellings.keys() <= {"0", "1"} and are_flags(words.spellings):
        return cell_type  # yes/no mixed with 0/1, which is refused and not read as four levels
    # Mostly "<0.1" or "pending", but measurements otherwise.
    return cell_type if len(words.spellings) <= _STRAY_SPELLINGS < distinct else None


def is_padded(profile: Profile, options: ReadOptions) -> bool:
    """Whether its numbers are bare digits, some with leading zeros, as postcodes are."""
    numbers = profile.tallies.get("number")
    if options.verbatim or numbers is None or numbers.count < profile.count("date"):
        return False
    return numbers.examples.keys() == {"any", "padded"} and not any(numbers.units)
