from datakiln.pipeline.publishing import build_split
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(build_split)
