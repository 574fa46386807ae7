from datakiln.job import main
from datakiln.upkeep import verify_dataset

main(verify_dataset)
