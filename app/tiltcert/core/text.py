"""Users' text, made safe to show."""

import re
from dataclasses import dataclass

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"[=+\-@\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class TextTable:
    """For a terminal or a page."""

    titles: list[str]
    rows: list[list[str]]
    numeric: range = range(0)  # the columns that are set to the right


def plain(text: object) -> str:
    """Ids and names are shown, never obeyed: an escape sequence in one must not reach a terminal or a plot."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def as_it_was(cell: str) -> str:
    """Undoes `for_a_spreadsheet`."""
    return cell[1:] if cell.startswith("'") and for_a_spreadsheet(cell[1:]) == cell else cell


def for_a_spreadsheet(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell) else cell
