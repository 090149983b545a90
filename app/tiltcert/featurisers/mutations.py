"""Mutants of one parent, as lists such as `V39A/D40G` or `p.[Val39Ala;Asp40Gly]`."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tiltcert.featurisers.notation import BadDesign, Parts, Purpose

WILD_TYPE = "WT"
_WILD_TYPE_NAMES = {"wt", "_wt", "wild type", "wild-type", "wildtype", "wild_type", "parent", "p.=", "p.(=)"}
_NAMES = "ALA ARG ASN ASP CYS GLN GLU GLY HIS ILE LEU LYS MET PHE PRO SER THR TRP TYR VAL SEC TER DEL"
_THREE_LETTERS = dict(zip(_NAMES.split(), "ARNDCQEGHILKMFPSTWYVU*-", strict=True))
_SEPARATORS = re.compile(r"[\s/,:;+_|]+")
_WRAPPING = re.compile(r"\bp\.|[\[\]()]")
_MUTATION = re.compile(r"([A-Z]{3}|[A-Z*])(\d{1,6})([A-Z]{3}|[A-Z*=-])")
_ALPHABET = 128


def canonical(text: str) -> str:
    """One-letter mutations in order of position, joined by slashes. `*` is a stop and `-` a deletion."""
    if text.lower() in _WILD_TYPE_NAMES:
        return WILD_TYPE
    changes: dict[int, tuple[str, str]] = {}
    for word in _words(text):
        old, position, new = _parsed(word)
        if changes.setdefault(position, (old, new)) != (old, new):
            raise BadDesign(f"Position {position} is given two different mutations.")
    if not changes:
        raise BadDesign(f"It names no mutation. Write the parent as {WILD_TYPE}.")
    return "/".join(f"{old}{at}{new}" for at, (old, new) in sorted(changes.items()) if old != new) or WILD_TYPE


def contradiction(designs: Sequence[str]) -> tuple[int, str] | None:
    """The first of these canonical designs that gives the parent another letter than one before it, and why."""
    parent: dict[int, str] = {}
    for row, design in enumerate(designs):
        for old, position, _ in _mutations(design):
            if parent.setdefault(position, old) != old:
                why = f"Position {position} is {old} in the parent here, and {parent[position]} in an earlier row."
                return row, f"{why} Check that all rows are numbered from one parent."
    return None


def reference(designs: Sequence[str]) -> str:
    """Nothing: the notation is already relative to the parent."""
    return ""


def parts(designs: Sequence[str], reference: str, purpose: Purpose) -> Parts:
    """Each mutated position and, for a model, each mutation. Their count shows the weights a deeper library."""
    found = [(row, at, ord(new)) for row, design in enumerate(designs) for _, at, new in _mutations(design)]
    rows, positions, letters = np.array(found, np.int64).reshape(-1, 3).T
    counts = np.bincount(rows, minlength=len(designs))
    stops = np.bincount(rows, letters == ord("*"), len(designs))
    measures = np.column_stack([counts, stops]).astype(float)
    if purpose == "weights":
        return Parts(rows, _ALPHABET * positions, measures)
    return Parts(np.tile(rows, 2), np.concatenate([_ALPHABET * positions, _ALPHABET * positions + letters]), measures)


def _words(text: str) -> list[str]:
    return [word for word in _SEPARATORS.split(_WRAPPING.sub(" ", text).upper()) if word]


def _mutations(design: str) -> list[tuple[str, int, str]]:
    return [] if design == WILD_TYPE else list(map(_parsed, design.split("/")))


@lru_cache(maxsize=2**16)
def _parsed(word: str) -> tuple[str, int, str]:
    found = _MUTATION.fullmatch(word)
    if found is None or any(len(name) == 3 and name not in _THREE_LETTERS for name in found.group(1, 3)):
        raise BadDesign(f"{word[:40]!r} is not a mutation such as V39A or Val39Ala.")
    old, new = (_THREE_LETTERS.get(name, name) for name in found.group(1, 3))
    return old, int(found[2]), old if new == "=" else new
