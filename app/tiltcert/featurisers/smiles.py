"""Molecules as SMILES, by RDKit, which is an extra."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from tiltcert.core.errors import TiltcertError
from tiltcert.featurisers.notation import BadDesign, Parts, Purpose

# RDKit's writer recurses once for each atom of a chain, and so can overflow a thread's stack.
LONGEST = 1000
_MORGAN_RADIUS = 2
_DESCRIPTORS = (
    "CalcExactMolWt",
    "CalcTPSA",
    "CalcNumHeavyAtoms",
    "CalcNumHBD",
    "CalcNumHBA",
    "CalcNumRotatableBonds",
    "CalcNumAromaticRings",
    "CalcNumRings",
    "CalcFractionCSP3",
)


def canonical(text: str) -> str:
    """RDKit's canonical SMILES, with stereochemistry and salts as they were written."""
    if len(text) > LONGEST:
        raise BadDesign(f"A SMILES may have {LONGEST:,} characters.")
    return str(_rdkit("Chem").MolToSmiles(_molecule(text)))


def reference(designs: Sequence[str]) -> str:
    """Nothing: a fingerprint does not depend on other molecules."""
    return ""


def parts(designs: Sequence[str], reference: str, purpose: Purpose) -> Parts:
    """Morgan environments: counted and beside descriptors for a model, and as bits for the weights."""
    generator = _rdkit("Chem.rdFingerprintGenerator").GetMorganGenerator(radius=_MORGAN_RADIUS)
    rows: list[int] = []
    tokens: list[int] = []
    measures = []
    for row, design in enumerate(designs):
        molecule = _molecule(design)
        for token, count in generator.GetSparseCountFingerprint(molecule).GetNonzeroElements().items():
            times = count if purpose == "model" else 1
            rows += [row] * times
            tokens += [token] * times
        measures.append(_descriptors(molecule) if purpose == "model" else [])
    return Parts(np.array(rows, np.int64), np.array(tokens, np.int64), np.array(measures, float))


def _descriptors(molecule: Any) -> list[float]:
    library = _rdkit("Chem.rdMolDescriptors")
    return [*library.CalcCrippenDescriptors(molecule), *(getattr(library, name)(molecule) for name in _DESCRIPTORS)]


def _molecule(text: str) -> Any:
    # RDKit would take what follows a space for a name, and so read "CC O" as ethane.
    is_whole = " " not in text.partition(" |")[0]
    molecule = _rdkit("Chem").MolFromSmiles(text) if is_whole and text.isascii() and text.isprintable() else None
    if molecule is None or not molecule.GetNumAtoms():
        raise BadDesign("It is not a valid SMILES.")
    return molecule


@cache
def _rdkit(module: str) -> Any:
    try:
        # Its messages would go to standard error, beside the log and with users' molecules in them.
        import_module("rdkit.RDLogger").DisableLog("rdApp.*")
        return import_module(f"rdkit.{module}")
    except ImportError:
        raise TiltcertError("invalid-request", "SMILES need RDKit: install tiltcert with its `rdkit` extra.") from None
