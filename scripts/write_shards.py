from datakiln.pipeline.shards import write_shards
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(write_shards)
