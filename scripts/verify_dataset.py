from datakiln.pipeline.job import main
from datakiln.pipeline.upkeep import verify_dataset

main(verify_dataset)
