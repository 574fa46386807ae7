from datakiln.pipeline.assignment import assign_splits
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(assign_splits)
