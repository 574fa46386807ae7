from datakiln.pipeline.scan import scan_part
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(scan_part)
