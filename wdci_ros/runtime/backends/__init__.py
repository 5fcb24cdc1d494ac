"""One runner class for each runtime."""
