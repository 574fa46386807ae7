"""Decides what is stale, and turns it into jobs."""
