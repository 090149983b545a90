"""Columns that say more about a measured value: its relation, such as ">", or its unit.

Databases export these beside the value. Ignoring one would count a limit as an exact result, or mix nM with µM.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiltcert.core.errors import quoted
from tiltcert.tables.table import Table

_OF_RELATIONS = {"relation", "relationship", "qualifier", "qual", "modifier", "mod", "operator", "op", "prefix", "sign"}
_OF_UNITS = {"unit", "units"}
_RELATIONS = {
    **dict.fromkeys(("<", "<=", "=<", "≤", "<<", "lt", "le"), -1),
    **dict.fromkeys((">", ">=", "=>", "≥", ">>", "gt", "ge"), 1),
    **dict.fromkeys(("", "=", "==", "~", "≈", "eq", "na", "nan", "none", "null"), 0),
}
# pIC50, pKi or pChEMBL, which fall as the concentration that they come from rises.
_NEGATIVE_LOG = re.compile(r"p([iexl]c\d*|k[id]|chembl)\b")


@dataclass(frozen=True)
class Companion:
    column: str
    is_unit: bool
    may_be_reversed: bool  # the reading is a negative logarithm, and this may be about the concentration


def companions_of(reading: str, unused: Sequence[str], header: Sequence[str]) -> list[Companion]:
    """Those whose name holds the most of the reading's own, or else is about no other column."""
    own = _words(reading)
    is_negative_log = bool(_NEGATIVE_LOG.match(reading.lower()))
    found = []
    for keywords in (_OF_RELATIONS, _OF_UNITS):
        stems = {name: _words(name) - keywords for name in unused if _words(name) & keywords}
        others = [_words(name) for name in header if name.strip() not in stems and _words(name) != own]
        fits = {
            name: len(stem & own)
            for name, stem in stems.items()
            if stem <= own or not any(stem <= other for other in others)
        }
        found += [
            Companion(
                name, keywords is _OF_UNITS, is_negative_log and not fit and any(map(_is_a_concentration, others))
            )
            for name, fit in fits.items()
            if fit == max(fits.values())
        ]
    return found


def apply(table: Table, reading: str, companion: Companion) -> bool:
    """Whether the column turned out to be what its name suggested. An "operator" is as often a person."""
    cells = [(cell or "").strip("'\" ") for cell in table.text.get(companion.column, ())]
    has_value = ~np.isnan(table.column(reading))
    if companion.is_unit:
        units = {row: cell.casefold().replace("μ", "u") for row, cell in enumerate(cells) if cell and has_value[row]}
        if not companion.may_be_reversed:
            first = next(iter(units), 0)
            table.units.setdefault(reading, []).extend(cells[first : first + 1])
            why = f"An earlier row has the unit {quoted(cells[first : first + 1])}. Convert all the values to one unit."
            table.refuse((row for row, unit in units.items() if unit != units[first]), companion.column, why)
        return False

    signs = [_RELATIONS.get(cell.lower()) for cell in cells]
    if not any(
        (sign is not None and not cell.isalpha()) or sign for sign, cell in zip(signs, cells, strict=True) if cell
    ):
        return False
    table.refuse(
        (row for row, sign in enumerate(signs) if sign is None), companion.column, "This is not one of <, = and >."
    )
    relations = np.array(signs) * has_value
    if companion.may_be_reversed:
        why = (
            f"This may be about {quoted([reading])}, or about the concentration that it comes from, and so "
            "the other way round. Write < and > in its own cells, or put its name in this column's."
        )
        table.refuse(np.flatnonzero(relations), companion.column, why)
    written = table.relations.get(reading, relations)
    table.refuse(np.flatnonzero(written * relations < 0), companion.column, "The value's own cell says the opposite.")
    table.relations[reading] = np.where(relations != 0, relations, written)
    return True


def _words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z][a-z]{3})", " ", name).casefold()))


def _is_a_concentration(words: frozenset[str]) -> bool:
    return bool(words & {"value", "ic50", "ec50", "ki", "kd", "nm", "um", "μm"})
