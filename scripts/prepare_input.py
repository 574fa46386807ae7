from datakiln.pipeline.fetching import meet_need
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(meet_need)
