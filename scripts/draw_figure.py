"""Draws the figures of a built dataset."""

from datakiln.figures.built import draw_figure
from datakiln.job import main

main(draw_figure)
