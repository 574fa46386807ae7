from datakiln.audit.run import audit_dataset
from datakiln.job import main

main(audit_dataset)
