from datakiln.croissant import write_croissant
from datakiln.job import main

main(write_croissant)
