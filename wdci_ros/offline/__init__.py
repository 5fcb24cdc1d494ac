"""Runs directories and bags through the pipeline."""
