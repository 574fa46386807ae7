from datakiln.reports.audit.findings import check_audit
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(check_audit)
