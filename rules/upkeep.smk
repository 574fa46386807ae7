# Looking after what is built, and failing for what cannot be.

pruning = kiln.jobs("prune_dataset")


rule prune_dataset:
    """Remove the splits, configs and formats that a dataset no longer declares."""
    input:
        recipe=pruning.recipe,
        splits=pruning.input("splits"),
    output:
        touch(RESULTS / "{dataset}/.work/prune_dataset/pruned.done"),
    log:
        LOGS / "prune_dataset/{dataset}.log",
    wildcard_constraints:
        dataset=DATASETS,
    localrule: True
    conda:
        pruning.environment
    threads: pruning.threads
    resources:
        mem_mb=pruning.mem_mb,
        runtime=pruning.runtime,
    params:
        script=pruning.script,
        title=pruning.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"


verifying = kiln.jobs("verify_dataset")


rule verify_dataset:
    """Hash every shard of a dataset, and fail on damage."""
    input:
        recipe=verifying.recipe,
    output:
        touch(STATE / "verify_dataset/{folder}.done"),
    log:
        LOGS / "verify_dataset/{folder}.log",
    conda:
        verifying.environment
    threads: verifying.threads
    resources:
        mem_mb=verifying.mem_mb,
        runtime=verifying.runtime,
    params:
        script=verifying.script,
        title=verifying.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"


refusing = kiln.jobs("refuse_dataset")


rule refuse_dataset:
    """Fail for a reason that planning found, so that the other datasets still build."""
    input:
        recipe=refusing.recipe,
    output:
        touch(STATE / "refuse_dataset/{reason}.done"),
    log:
        LOGS / "refuse_dataset/{reason}.log",
    localrule: True
    conda:
        refusing.environment
    threads: refusing.threads
    resources:
        mem_mb=refusing.mem_mb,
        runtime=refusing.runtime,
    params:
        script=refusing.script,
        title=refusing.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"
