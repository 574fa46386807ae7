from datakiln.job import main
from datakiln.report.write import write_report

main(write_report)
