# What all rules share. A rule with a command is `use rule _job as <name>`, and runs
# scripts/<name>.py. It sets its own input, output and log.


rule _job:
    """Not a target: the other rules inherit from it. The plan sizes each job."""
    input:
        kiln.not_a_target,
    log:
        LOGS / "_job.log",
    wildcard_constraints:
        dataset=DATASETS,
        format=FORMATS,
        figure=f"{DATASETS}(?:-[^/]+)?",
        name="[^/]+",
        metadata=kiln.paths.kubeflow_files,
    conda:
        kiln.jobs.environment
    threads: kiln.jobs.threads
    resources:
        mem_mb=kiln.jobs.mem_mb,
        runtime=kiln.jobs.runtime,
        in_group=kiln.jobs.in_group,
    params:
        script=kiln.jobs.script,
        title=kiln.jobs.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --job {input.job:q} --output {output:q} --log {log:q} --threads {threads}"
