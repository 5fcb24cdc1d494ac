"""Timing each interface that users call."""
