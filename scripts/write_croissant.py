from datakiln.pipeline.job import main
from datakiln.reports.croissant import write_croissant

main(write_croissant)
