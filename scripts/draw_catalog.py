"""Draws the figures of datasets that TFDS has prepared."""

from datakiln.catalog.draw import draw_catalog
from datakiln.job import main

main(draw_catalog)
