from datakiln.pipeline.job import main
from datakiln.pipeline.upkeep import refuse_dataset

main(refuse_dataset)
