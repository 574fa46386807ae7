"""The one pipeline: source, split, transform, format."""
