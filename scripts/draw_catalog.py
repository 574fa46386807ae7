"""Draws the figures of datasets that TFDS has prepared."""

from datakiln.pipeline.job import main
from datakiln.reports.tfds_catalog.draw import draw_catalog

main(draw_catalog)
