# What a source needs before it can be read. The data itself goes to downloads_dir.

fetching = kiln.jobs("fetch_input")


rule fetch_input:
    """Download what a source or a step reads. It runs on the login node."""
    input:
        recipe=fetching.recipe,
    output:
        touch(RESULTS / "{dataset}/.work/fetch_input/{need}.done"),
    log:
        LOGS / "fetch_input/{dataset}/{need}.log",
    wildcard_constraints:
        dataset=DATASETS,
    localrule: True
    conda:
        fetching.environment
    threads: fetching.threads
    resources:
        mem_mb=fetching.mem_mb,
        runtime=fetching.runtime,
    params:
        script=fetching.script,
        title=fetching.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"


preparing = kiln.jobs("prepare_input")


rule prepare_input:
    """Turn downloads into what a source reads, as a TFDS builder does."""
    input:
        recipe=preparing.recipe,
        downloads=preparing.input("downloads"),
    output:
        touch(RESULTS / "{dataset}/.work/prepare_input/{need}.done"),
    log:
        LOGS / "prepare_input/{dataset}/{need}.log",
    wildcard_constraints:
        dataset=DATASETS,
    conda:
        preparing.environment
    threads: preparing.threads
    resources:
        mem_mb=preparing.mem_mb,
        runtime=preparing.runtime,
    params:
        script=preparing.script,
        title=preparing.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"


awaiting = kiln.jobs("await_splits")


checkpoint await_splits:
    """Plan the rest of a dataset whose source shows its splits only once it is prepared."""
    input:
        recipe=awaiting.recipe,
        needs=awaiting.input("needs"),
    output:
        touch(RESULTS / "{dataset}/.work/await_splits/splits.done"),
    log:
        LOGS / "await_splits/{dataset}.log",
    wildcard_constraints:
        dataset=DATASETS,
    localrule: True
    message:
        "{rule}: {wildcards.dataset} is prepared, so its splits can be planned"
