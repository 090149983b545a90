"""The life of a study, open → frozen → calibrated, and the rules that keep responses out of its weights."""
