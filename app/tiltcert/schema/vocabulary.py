"""The closed sets of words that requests, replies and the statistics share."""

from typing import Literal

Goal = Literal["maximize", "minimize"]
Method = Literal["auto", "pooled", "validation", "ess", "grid", "fixed", "classifier", "uniform", "supplied"]
TableRole = Literal["calibration", "candidates", "training", "validation", "support"]
KeyRole = Literal["reader", "lims", "scientist", "admin"]
Shift = Literal["feedback", "standard", "none"]
Side = Literal["both", "lower", "upper"]
