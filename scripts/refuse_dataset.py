from datakiln.job import main
from datakiln.upkeep import refuse_dataset

main(refuse_dataset)
