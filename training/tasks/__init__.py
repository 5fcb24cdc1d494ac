"""One task for each architecture: how it is run in training, and its losses."""
