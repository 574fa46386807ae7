from datakiln.pipeline.scanning import scan_source
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(scan_source)
