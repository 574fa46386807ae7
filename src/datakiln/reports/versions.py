"""Raise a version when the same data would give another output. Only that output is rebuilt."""

AUDIT = 1
CROISSANT = 1
HTML = 1
