from datakiln.pipeline.job import STATE
from datakiln.reports.figures.files import keep_font_cache_in
from datakiln.workflow.script import main

keep_font_cache_in(STATE)

from datakiln.reports.figures.built import draw_figure  # noqa: E402

if __name__ == "__main__":
    main(draw_figure)
