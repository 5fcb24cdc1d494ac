"""Arguments and printing, a file per command."""
