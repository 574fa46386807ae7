from datakiln.reports.audit.run import audit_dataset
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(audit_dataset)
