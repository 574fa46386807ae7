"""Audio files, for every source that has them."""
