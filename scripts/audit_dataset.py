from datakiln.pipeline.job import main
from datakiln.reports.audit.run import audit_dataset

main(audit_dataset)
