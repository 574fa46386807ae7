from datakiln.pipeline.job import main
from datakiln.reports.html.write import write_report

main(write_report)
