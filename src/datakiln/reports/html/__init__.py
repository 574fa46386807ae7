"""One self-contained HTML page about all datasets."""
