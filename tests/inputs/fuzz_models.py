"""Fuzzes the surrogate reader. Anything but a clean refusal or a working model is a finding.

    uv run --with atheris python -m tests.inputs.fuzz_models CORPUS_FOLDER -max_total_time=600

Keep each finding in `fuzz_findings/`, where the tests pick it up.
"""

import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

from tests.inputs.model_zoo import dumped, fitted, zoo

with atheris.instrument_imports(include=["tiltcert.surrogates", "tiltcert.compression"]):
    from tiltcert import TiltcertError
    from tiltcert.surrogates.surrogate import Surrogate, UnpredictableRow


def load_and_predict(artifact):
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
