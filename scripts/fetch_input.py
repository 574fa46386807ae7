from datakiln.pipeline.prerequisites import meet_need
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(meet_need)
