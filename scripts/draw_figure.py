"""Draws the figures of a built dataset."""

from datakiln.pipeline.job import main
from datakiln.reports.figures.built import draw_figure

main(draw_figure)
