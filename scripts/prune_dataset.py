from datakiln.pipeline.removal import prune_dataset
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(prune_dataset)
