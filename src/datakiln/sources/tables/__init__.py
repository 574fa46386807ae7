"""Reads a user's tables into typed Arrow columns, however they were saved."""
