"""What `reader.Dataset` is made of."""
