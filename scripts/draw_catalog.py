import importlib

from datakiln.pipeline.job import STATE
from datakiln.reports.figures.files import keep_font_cache_in
from datakiln.reports.tfds_catalog.draw import draw_catalog
from datakiln.workflow.script import main

# Imported here, so that the warm start holds matplotlib too.
keep_font_cache_in(STATE)
importlib.import_module("datakiln.reports.figures.draw")

if __name__ == "__main__":
    main(draw_catalog)
