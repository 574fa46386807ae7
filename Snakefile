# make for ML datasets. The datasets are declared in the working directory's config.yaml.
#
# Snakemake's own triggers cannot see all that shapes a dataset, so the plan decides what is stale.
# A target's inputs are the files that are fresh, and a receipt for each job that has to run.

from snakemake.utils import min_version

from datakiln.workflow.kiln import Kiln

min_version("9.27")

kiln = Kiln(workflow, config, checkpoints)
ready = kiln.ready

# `all` comes first, which makes it the default.
for target in kiln.targets():

    rule:
        name:
            target
        input:
            kiln.target(target),
        localrule: True
        message:
            "{rule}: done"


include: "rules/jobs.smk"
include: "rules/control.smk"
