"""Finds leaks between splits, duplicates and trouble with classes."""
