"""What is made from built splits: figures, audits, metadata and the HTML report."""
