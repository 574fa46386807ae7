from datakiln.pipeline.job import main
from datakiln.pipeline.providing import meet_need

main(meet_need)
