"""Files, locks, processes and downloads."""
