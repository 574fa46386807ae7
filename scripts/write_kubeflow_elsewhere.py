from datakiln.reports.kubeflow import write_kubeflow
from datakiln.workflow.script import main

if __name__ == "__main__":
    main(write_kubeflow)
