"""A column of designs in its one spelling, and which kind of design a column holds."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import islice

from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.featurisers import mutations
from tiltcert.featurisers.encoder import NOTATIONS
from tiltcert.featurisers.notation import BadDesign
from tiltcert.numerics.arrays import Text
from tiltcert.schema.vocabulary import DesignKind

_MOST_FAULTS = 20
_ROWS_SAMPLED = 200
# A column with a few bad cells must still be recognised, so that those are refused by row.
_MOST = 0.8
_RESIDUES = re.compile(r"[ACDEFGHIKLMNPQRSTUVWXY*-]{2,}|[acgtun-]{4,}|[acdefghiklmnpqrstvwy]{15,}")
_SMILES = re.compile(r"(\[[^\]]+\]|Cl|Br|[BCNOPSFIbcnops\d=#$:/\\().%*-])+( \|.*\|)?")
_ORGANIC_ATOM = re.compile(r"[Cc]")


class BadDesigns(ValueError):
    def __init__(self, faults: dict[int, str]) -> None:
        super().__init__(faults)
        self.faults = faults  # why, by row


def canonical(kind: DesignKind, cells: Text) -> list[str]:
    """Raises BadDesigns."""
    spell = NOTATIONS[kind].canonical
    designs = []
    faults: dict[int, str] = {}
    for row, cell in enumerate(cells):
        try:
            if not cell:
                raise BadDesign("The row has no design." + " Write the parent as WT." * (kind == "mutations"))
            designs.append(spell(cell))
        except BadDesign as why:
            faults[row] = str(why)
            if len(faults) == _MOST_FAULTS:
                break
    if not faults and kind == "mutations" and (fault := mutations.contradiction(designs)):
        faults = dict([fault])
    if faults:
        raise BadDesigns(faults)
    return designs


def kind_of(cells: Text) -> DesignKind | None:
    """What most of a column's cells look like. This needs no RDKit, so that its absence can be named as the cause."""
    sample = list(islice(filter(None, cells[:: max(1, len(cells) // _ROWS_SAMPLED)]), _ROWS_SAMPLED))

    def most(fits: Callable[[str], object]) -> bool:
        return sum(map(bool, map(fits, sample))) > _MOST * len(sample)

    if most(_is_mutations):
        return "mutations"
    # "CCN" is both. Among sequences few use only letters that are atoms too, so a column of such is molecules.
    if most(_is_like_smiles):
        return "smiles"
    return "sequence" if most(_RESIDUES.fullmatch) else None


def named(design: str) -> tuple[str, DesignKind | None]:
    """The column and the kind, from "COLUMN" or "COLUMN:KIND"."""
    column, _, suffix = design.rpartition(":")
    return next(((column, kind) for kind in NOTATIONS if column and kind == suffix), (design, None))


def required_kind(column: str, cells: Text) -> DesignKind:
    if kind := kind_of(cells):
        return kind
    why = f"Most of the column {quoted([column])} looks like no sequences, mutation lists or SMILES."
    raise TiltcertError(
        "invalid-table", f"{why} To say which it holds, add :sequence, :mutations or :smiles to its name."
    )


def _is_like_smiles(cell: str) -> bool:
    """A label such as C12 is none, because each ring number opens a ring and closes it."""
    ring_numbers = Counter(re.findall(r"\d", re.sub(r"\[.*?\]| \|.*", "", cell)))
    is_closed = not any(count % 2 for count in ring_numbers.values())
    return bool(_SMILES.fullmatch(cell) and _ORGANIC_ATOM.search(cell) and is_closed and not cell[1:].isdecimal())


def _is_mutations(cell: str) -> bool:
    try:
        return bool(mutations.canonical(cell))
    except BadDesign:
        return False
