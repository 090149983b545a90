"""Fuzzes the surrogate reader. Anything but a clean refusal or a working model is a finding.

    uv run --with atheris python -m tests.inputs.fuzz_models CORPUS_FOLDER -max_total_time=600

Keep each finding as a test in `test_hostile_models.py`. After heap corruption libFuzzer may hang before it saves
the input, so the latest one is always in CORPUS_FOLDER.last.
"""

import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

import tiltcert.numerics.row_keys
import tiltcert.numerics.trees  # noqa: F401  (first, because numba cannot compile instrumented code)
from tests.inputs.model_zoo import dumped, fitted, zoo

with atheris.instrument_imports(include=["tiltcert.surrogates", "tiltcert.core.compression"]):
    from tiltcert import TiltcertError
    from tiltcert.surrogates.surrogate import Surrogate, UnpredictableRow


def load_and_predict(artifact):
    Path(f"{sys.argv[1]}.last").write_bytes(artifact)
    with suppress(TiltcertError, UnpredictableRow):
        surrogate = Surrogate(artifact)
        text = surrogate.description.text_columns
        numbers = np.random.default_rng(0).normal(0, 3, (40, surrogate.description.width - len(text)))
        words = [["NaCl", None, "new", "KCl"] * 10] * len(text)
        surrogate.predict(numbers, words)
        surrogate.memorised(numbers, words)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (corpus := Path(sys.argv[1])).mkdir(exist_ok=True)
    for name, (kind, model) in zoo().items():
        (corpus / name).write_bytes(dumped(fitted(kind, model)))
    atheris.Setup(sys.argv, load_and_predict)
    atheris.Fuzz()
