from datakiln.pipeline.job import main
from datakiln.reports.kubeflow import write_kubeflow

main(write_kubeflow)
