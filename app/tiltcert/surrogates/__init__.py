"""An uploaded model file to a checked predictor, with a loader for each format."""
