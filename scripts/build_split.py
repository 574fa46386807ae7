from datakiln.pipeline.job import main
from datakiln.pipeline.publishing import build_split

main(build_split)
