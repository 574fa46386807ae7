from datakiln.job import main
from datakiln.kubeflow import write_kubeflow

main(write_kubeflow)
