from datakiln.pipeline.job import main
from datakiln.pipeline.upkeep import prune_dataset

main(prune_dataset)
