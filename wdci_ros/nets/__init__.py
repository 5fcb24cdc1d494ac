"""The networks, and loading them by name or path."""
