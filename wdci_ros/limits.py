"""The largest image that anything here takes."""

MAX_PIXELS = 4096 * 4096  # of one view
MAX_SIDE = 8192
