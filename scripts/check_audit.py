from datakiln.audit.findings import check_audit
from datakiln.job import main

main(check_audit)
