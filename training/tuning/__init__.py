"""Tuning a model to one camera, from its night recordings."""
