"""Reads chosen columns of a user's table as text, however the table was saved."""
