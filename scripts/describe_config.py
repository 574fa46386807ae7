from datakiln.pipeline.descriptions import describe_config
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(describe_config)
