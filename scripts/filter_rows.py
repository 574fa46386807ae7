from datakiln.pipeline.assignment import filter_rows
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(filter_rows)
