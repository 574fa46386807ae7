"""Decoding and resizing of images, for the sources, the steps and the search for copies."""
