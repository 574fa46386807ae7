from datakiln.reports.audit.run import sign_shards
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(sign_shards)
