from datakiln.pipeline.job import main
from datakiln.reports.audit.findings import check_audit

main(check_audit)
