from datakiln.pipeline.publisher import build_split
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(build_split)
