"""Figures of datasets. Planning imports `files` alone, which needs no matplotlib."""
