from datakiln.pipeline.job import main
from datakiln.pipeline.scanning import scan_source

main(scan_source)
