"""Models saved by `joblib.dump`.

A joblib file is a pickle, and loading one runs its author's code. Here it is only ever read as inert
data (`pickles`), from which a predictor is assembled out of a fixed list of parts.
"""
