"""Design problems: confidence sets for designs drawn from a model that was trained on all the data."""
