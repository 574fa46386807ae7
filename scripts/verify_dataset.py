from datakiln.pipeline.verify import verify_dataset
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(verify_dataset)
