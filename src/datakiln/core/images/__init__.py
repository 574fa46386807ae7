"""Decoding and resizing of images, for the image sources and the resize transform."""
