"""Numbers as people and instruments write them. Where a spelling could mean two values, it means neither."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tiltcert.numerics.arrays import Flags, Floats, Integers

# A workbook's error cells are read as empty, so their text in a CSV means the same.
ERROR_CELLS = ("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "#N/A", "#SPILL!", "#CALC!")
NO_VALUE = ("na", "n/a", "n.a.", "nan", "<na>", "null", "none", "n.d.", "n.d", "nd", *map(str.lower, ERROR_CELLS))
SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average", "avg", "median", "stdev", "std dev"}
# Sodium and neodymium.
_ELEMENTS = r"^N[ad]$"

_EXPONENT = r"([eE][+-]?\d+)?"
_PLAIN = rf"^[+-]?(\d+\.?\d*|\.\d+){_EXPONENT}$"
_SPACED = r"^[+-]?\d{1,3}([ '’\x{a0}\x{202f}]\d{3})+([.,]\d+)?$"
_CENSORED = r"^(<=?|>=?|≤|≥)\s*"


def _grouped(mark: str) -> str:
    other = "." if mark == "," else ","
    return rf"^[+-]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d+)?$"


def _ambiguous(mark: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


@dataclass(frozen=True)
class Parsed:
    values: Floats  # NaN where there is no value, or none that can be read
    unreadable: Flags
    ambiguous: Flags


def split_relations(text: pa.Array) -> tuple[pa.Array, Integers]:
    """The text without a leading < or >, and −1 or 1 where there was one."""
    censored = _CENSORED + r"([+\-−.,\d])"
    sign = np.where(_matches(text, "^[<≤]"), -1, 1)
    return pc.replace_substring_regex(text, censored, r"\2"), sign * _matches(text, censored)


def decimal_mark(columns: Iterable[pa.Array], *, semicolons: bool, stated: str | None) -> str | None:
    """The mark that the table's own cells prove, or else the `stated` one. None if it stays in doubt.

    One command may state a mark for several files, so a stated mark never overrules a file's own evidence.
    """
    columns = list(columns)
    with_commas = [text for text in columns if pc.any(pc.match_substring(text, ",")).as_py()]
    # Without a comma or a semicolon anywhere, nothing suggests that a point separates thousands.
    plain = not with_commas and not semicolons
    if plain and stated != ",":
        return "."
    comma = any(_proves(text, ",") for text in with_commas)
    point = any(_proves(text, ".") for text in columns)
    if comma != point:
        return "," if comma else "."
    if comma or plain:
        return None
    return stated or (None if semicolons else ".")


def parse(text: pa.Array, mark: str | None, *, stated: bool, no_value: Sequence[str], flags: bool) -> Parsed:
    """`stated` says that the user named the `mark`, and `flags` that TRUE and FALSE are 1 and 0."""
    nothing = np.zeros(len(text), bool)
    if no_value:
        text = _blank(text, no_value)
    if mark == "." or (mark == "," and not pc.any(pc.match_substring(text, ".")).as_py()):
        try:
            plain = text if mark == "." else pc.replace_substring(text, ",", ".")
            return Parsed(_floats(plain), nothing, nothing)
        except pa.ArrowInvalid:
            pass

    text = pc.replace_substring(_blank(text, NO_VALUE), "−", "-")
    if flags:
        for word, digit in (("true", "1"), ("false", "0")):
            text = pc.replace_substring_regex(text, f"(?i)^{word}$", digit)
    text = pc.if_else(_matches(text, _SPACED), pc.replace_substring_regex(text, r"[^\d.,+-]", ""), text)
    if mark is None:
        ambiguous = _matches(text, _ambiguous(".,"))
    else:
        other = "." if mark == "," else ","
        grouped = _matches(text, _grouped(mark))
        ambiguous = _matches(text, _ambiguous(other))
        # "1,234" is a thousand only in a column that shows the habit elsewhere, as in "1,234.5".
        if stated or (grouped & ~ambiguous).any():
            ambiguous = nothing
        text = pc.if_else(grouped, pc.replace_substring(text, other, ""), text)
    if mark != ".":
        text = pc.replace_substring(text, ",", ".")
    readable = _matches(text, _PLAIN) & ~ambiguous
    present = text.is_valid().to_numpy(zero_copy_only=False)
    return Parsed(_floats(pc.if_else(readable, text, None)), present & ~readable, ambiguous)


def is_text(text: pa.Array, parsed: Parsed, numbers: int) -> bool:
    """Whether words outnumber `numbers`. "12 mM" and "(2.5)" are numbers written badly, and not words."""
    dressed = _matches(text, r"^[($€£]?[+\-−]?[\d.,]*\d([)%-]|\s*[°\pL/%]{1,8})?$")
    words = (parsed.unreadable & ~dressed) | (_matches(text, _ELEMENTS) & (numbers == 0))
    return int(words.sum()) > numbers + int((parsed.unreadable & dressed).sum())


def is_error_text(text: pa.Array) -> Flags:
    """What a program writes where a calculation failed, which does not start as a number does."""
    is_summary = pc.is_in(pc.utf8_lower(text), pa.array(SUMMARIES, text.type)).to_numpy(zero_copy_only=False)
    return np.asarray(_matches(text, r"^([\pL#]{2}|[+\-−]?(?i:inf|∞))") & ~is_summary)


def _proves(text: pa.Array, mark: str) -> bool:
    decimal = _matches(text, rf"^[+\-−]?[\d '’\x{{a0}}\x{{202f}}]*[{mark}]\d+{_EXPONENT}$")
    other = "." if mark == "," else ","
    grouped = _matches(text, _grouped(mark)) & ~_matches(text, _ambiguous(other))
    return bool(((decimal & ~_matches(text, _ambiguous(mark))) | grouped).any())


def _blank(text: pa.Array, words: Sequence[str]) -> pa.Array:
    listed = pc.utf8_lower(pa.array([word.strip() for word in words], text.type))
    return pc.if_else(pc.is_in(pc.utf8_lower(text), listed), None, text)


def _matches(text: pa.Array, pattern: str) -> Flags:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False))


def _floats(text: pa.Array) -> Floats:
    return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))
