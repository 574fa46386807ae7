from datakiln.pipeline.descriptions import describe_fold
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(describe_fold)
