# make for ML datasets. The datasets are declared in the working directory's config.yaml.
#
# Each job has a job file as an input: a small file that says what to build. It is newer than the
# output exactly when the manifests show that the output is stale. rules/ has the stages in order.

from snakemake.utils import min_version

from datakiln.pipeline.job import STATE
from datakiln.workflow.adapter import Snakemake
from datakiln.workflow.kiln import Kiln

min_version("9.27")

kiln = Kiln(Snakemake(workflow, checkpoints), config)
ready = kiln.ready

RESULTS, FIGURES = kiln.paths.results, kiln.paths.figures
LOGS, BENCHMARKS = kiln.paths.logs, kiln.paths.benchmarks
DATASETS, FORMATS = kiln.paths.datasets, kiln.paths.formats


resource_scopes:
    in_group="local",


rule all:
    """Every dataset that is not on demand, and the catalogue's figures."""
    input:
        kiln.each_dataset("all"),


rule all_figures:
    """Their figures, and only the splits that those need."""
    input:
        kiln.each_dataset("all_figures"),


include: "rules/common.smk"
include: "rules/job.smk"
include: "rules/fetch.smk"
include: "rules/splits.smk"
include: "rules/figures.smk"
include: "rules/upkeep.smk"
include: "rules/reports.smk"
include: "rules/targets.smk"
