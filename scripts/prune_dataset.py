from datakiln.job import main
from datakiln.upkeep import prune_dataset

main(prune_dataset)
