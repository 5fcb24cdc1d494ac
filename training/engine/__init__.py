"""The training loop, independent of the architecture."""
