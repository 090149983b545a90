"""Protein, DNA and RNA sequences, of any length."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from tiltcert.featurisers.notation import BadDesign, Parts, Purpose
from tiltcert.numerics.arrays import Integers

LONGEST = 10_000
_STRAY = re.compile(r"[^A-Z*-]")
_ALPHABET = 128
# Up to this length the letters by position say all that k-mers would, and are few enough for the weights too.
_SHORT = 12
_FIRST_KMER = _ALPHABET * LONGEST


def canonical(text: str) -> str:
    """In capitals, without spaces. `*` is a stop and `-` a gap."""
    if not (text.isascii() and text.isalpha()):
        text = "".join(text.split())
        if stray := _STRAY.search(text.upper()):
            raise BadDesign(f"{stray[0]!r} is not a letter of a sequence.")
    if len(text) > LONGEST:
        raise BadDesign(f"A sequence may have {LONGEST:,} letters.")
    return text if text.isupper() else text.upper()  # a million copies would double a library's memory


def reference(designs: Sequence[str]) -> str:
    """The consensus, if nine designs in ten have one length and so are taken as aligned. Otherwise nothing."""
    ((length, count),) = Counter(map(len, designs)).most_common(1)
    if count < 0.9 * len(designs):
        return ""
    letters = _letters([design for design in designs if len(design) == length])
    return bytes(int(np.bincount(column).argmax()) for column in letters.T).decode()


def parts(designs: Sequence[str], reference: str, purpose: Purpose) -> Parts:
    """Where aligned, each position that differs from the consensus, and its letter. Unless short, k-mers too."""
    letters = _letters(designs, len(reference))
    rows = []
    tokens = []
    consensus = np.frombuffer(reference.encode(), np.uint8)
    changed, positions = np.nonzero(letters[:, : len(reference)] != consensus)
    is_short = 0 < len(reference) <= _SHORT
    rows.append(changed)
    tokens.append(_ALPHABET * positions)
    if is_short or purpose == "model":
        rows.append(changed)
        tokens.append(_ALPHABET * positions + letters[changed, positions] + 1)
    if not is_short and (purpose == "model" or not reference):
        for kmers in _kmers(letters, consensus):
            rows.append(kmers[0])
            tokens.append(_FIRST_KMER + kmers[1])
    measures = np.column_stack([np.bincount(changed, minlength=len(designs)), (letters > 0).sum(axis=1)])
    return Parts(np.concatenate(rows), np.concatenate(tokens), measures.astype(float))


def _letters(designs: Sequence[str], least: int = 0) -> np.ndarray:
    """(designs, longest) of character codes, with 0 past a design's end."""
    width = max(least, max(map(len, designs)))
    return np.array(designs, f"S{width}").view(np.uint8).reshape(len(designs), width)


def _kmers(letters: np.ndarray, consensus: np.ndarray) -> Iterator[tuple[Integers, Integers]]:
    """The rows and codes of the 1-, 2- and 3-mers, but for those that stand where the consensus has them."""
    differs = letters > 0
    differs[:, : len(consensus)] &= letters[:, : len(consensus)] != consensus
    for k in (1, 2, 3):
        starts = max(0, letters.shape[1] - k + 1)
        touched = np.logical_or.reduce([differs[:, offset : offset + starts] for offset in range(k)])
        rows, at = np.nonzero(touched & (letters[:, k - 1 :] > 0))
        yield (
            rows,
            sum(
                (letters[rows, at + offset].astype(np.int64) * _ALPHABET**offset for offset in range(k)),
                np.zeros_like(at),
            ),
        )
