"""Turns the cells of a table's column into a field's values, with one module for each kind."""
