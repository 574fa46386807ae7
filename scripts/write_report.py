from datakiln.reports.html.write import write_report
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(write_report)
