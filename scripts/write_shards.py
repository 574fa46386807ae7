from datakiln.pipeline.job import main
from datakiln.pipeline.sharding import write_shards

main(write_shards)
