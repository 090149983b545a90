"""The closed sets of words that requests, replies and the statistics share."""

from typing import Literal

Goal = Literal["maximize", "minimize"]
Method = Literal["auto", "pooled", "validation", "ess", "grid", "fixed", "classifier", "uniform", "supplied", "pilot"]
TableRole = Literal["calibration", "candidates", "training", "validation", "support"]
KeyRole = Literal["reader", "lims", "scientist", "admin"]
Shift = Literal["feedback", "standard", "none"]
Side = Literal["both", "lower", "upper"]
# How it is known that the model never saw the calibration rows.
Split = Literal["checked", "attested", "pilot", "cross-fitted"]

# Under these methods the weights are not estimated, so more calibration rows would leave them as they are.
KNOWN_WEIGHTS: tuple[Method, ...] = ("fixed", "uniform", "supplied")
DesignKind = Literal["sequence", "mutations", "smiles"]
Concentration = Literal["M", "mM", "uM", "nM", "pM"]
