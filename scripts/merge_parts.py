from datakiln.pipeline.assignment import merge_parts
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(merge_parts)
