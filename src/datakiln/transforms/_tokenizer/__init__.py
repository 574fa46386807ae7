"""Finds, fetches and runs a tokenizer."""
