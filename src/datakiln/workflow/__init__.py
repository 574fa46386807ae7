"""What the rules call: which files there are, why one is stale, and how large its job is."""
