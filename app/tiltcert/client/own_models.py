"""Models that the service cannot load, which the client runs on its own side."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.numerics.arrays import Floats


def describe(models: Iterable[Any]) -> str:
    """For a certificate's `model_ref`."""
    names = dict.fromkeys(getattr(model, "__qualname__", type(model).__name__) for model in models)
    return f"{', '.join(names)[:300]}, predicted by the client"


def predict(model: Any, features: pd.DataFrame) -> dict[str, Floats]:
    """`mu`, and `sigma` too if the model returns a pair."""
    output = _function(model)(features)
    parts = [_numbers(part) for part in (output if isinstance(output, tuple) else [output])]
    if len(parts) > 2 or any(part.shape not in ((len(features),), (len(features), 1)) for part in parts):
        shapes = quoted([part.shape for part in parts])
        why = f"The model must give one number for each of {len(features):,} rows, or a pair (mu, sigma) of such."
        raise TiltcertError("invalid-surrogate", f"{why} It gave the shape {shapes}.")
    return {name: part.ravel() for name, part in zip(("mu", "sigma"), parts, strict=False)}


def _function(model: Any) -> Callable[[pd.DataFrame], Any]:
    # A PyTorch model can exist only if its library has been imported.
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        return lambda features: _forward(torch, model, features)
    if not hasattr(model, "predict"):
        return model  # type: ignore[no-any-return]
    without_names = hasattr(model, "n_features_in_") and not hasattr(model, "feature_names_in_")
    method = model.predict if not hasattr(model, "predict_proba") else lambda rows: _of_a_hit(model.predict_proba(rows))
    return lambda features: method(np.asarray(features) if without_names else features)


def _of_a_hit(probabilities: Any) -> Any:
    if (classes := np.shape(probabilities)[1]) != 2:
        raise TiltcertError(
            "invalid-surrogate", f"A classifier must tell hits from misses, and this one has {classes} classes."
        )
    return np.asarray(probabilities)[:, 1]


def _forward(torch: Any, model: Any, features: pd.DataFrame) -> Any:
    like = next(model.parameters(), torch.zeros(0))
    modes = {module: module.training for module in model.modules()}
    # In training mode, dropout and batch statistics would make a design's prediction depend on chance and on its batch.
    model.eval()
    try:
        with torch.no_grad():
            return model(torch.tensor(features.to_numpy(float)).to(like))
    finally:
        for module, training in modes.items():
            module.training = training


def _numbers(output: Any) -> Floats:
    return np.asarray(output.detach().cpu() if hasattr(output, "detach") else output, float)
