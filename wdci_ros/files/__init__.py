"""Images, directories, calibrations and bags on disk, and atomic output."""
