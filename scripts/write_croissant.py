from datakiln.reports.croissant import write_croissant
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(write_croissant)
