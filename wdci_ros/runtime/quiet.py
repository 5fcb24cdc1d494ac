"""Suppresses compiler warnings that are not relevant to users."""

import warnings


def silence_compilers() -> None:
    """For good, since `catch_warnings` would undo, or be undone by, another thread's filters."""
    compilers = r"torch\.(onnx|jit|_dynamo|_inductor|fx)|wdci_ros\.(nets|runtime)"
    warnings.filterwarnings("ignore", module=compilers)
