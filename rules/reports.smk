# What is said about built datasets.

signing = kiln.jobs("sign_shards")


rule sign_shards:
    """Reduce one range of a big dataset's shards to what the audit compares."""
    input:
        recipe=signing.recipe,
        splits=signing.input("splits"),
    output:
        touch(RESULTS / "{dataset}/.work/sign_shards/{range}.done"),
    log:
        LOGS / "sign_shards/{dataset}/{range}.log",
    wildcard_constraints:
        dataset=DATASETS,
    conda:
        signing.environment
    threads: signing.threads
    resources:
        mem_mb=signing.mem_mb,
        runtime=signing.runtime,
    params:
        script=signing.script,
        title=signing.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"


auditing = kiln.jobs("audit_dataset")


rule audit_dataset:
    """Look for leaks between splits, duplicates and trouble with classes."""
    input:
        recipe=auditing.recipe,
        splits=auditing.input("splits"),
        signatures=auditing.input("signatures"),
    output:
        report(update(RESULTS / "{dataset}/audit.json"), category="Audits"),
    log:
        LOGS / "audit_dataset/{dataset}.log",
    wildcard_constraints:
        dataset=DATASETS,
    conda:
        auditing.environment
    threads: auditing.threads
    resources:
        mem_mb=auditing.mem_mb,
        runtime=auditing.runtime,
    params:
        script=auditing.script,
        title=auditing.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --output {output:q} --log {log:q} --threads {threads}"


checking = kiln.jobs("check_audit")


rule check_audit:
    """Fail while the audit has a finding that `audit.fail_on` names."""
    input:
        recipe=checking.recipe,
        audit=checking.input("audit"),
    output:
        touch(RESULTS / "{dataset}/audit.passed"),
    log:
        LOGS / "check_audit/{dataset}.log",
    wildcard_constraints:
        dataset=DATASETS,
    localrule: True
    conda:
        checking.environment
    threads: checking.threads
    resources:
        mem_mb=checking.mem_mb,
        runtime=checking.runtime,
    params:
        script=checking.script,
        title=checking.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"


croissant = kiln.jobs("write_croissant")


rule write_croissant:
    """Describe a dataset's files and fields as Croissant metadata."""
    input:
        recipe=croissant.recipe,
        splits=croissant.input("splits"),
        pruned=croissant.input("pruned"),
    output:
        update(RESULTS / "{dataset}/croissant.json"),
    log:
        LOGS / "write_croissant/{dataset}.log",
    wildcard_constraints:
        dataset=DATASETS,
    localrule: True
    conda:
        croissant.environment
    threads: croissant.threads
    resources:
        mem_mb=croissant.mem_mb,
        runtime=croissant.runtime,
    params:
        script=croissant.script,
        title=croissant.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --output {output:q} --log {log:q} --threads {threads}"


kubeflow = kiln.jobs("write_kubeflow")


rule write_kubeflow:
    """Give Kubeflow Pipelines a dataset's place and class counts."""
    input:
        recipe=kubeflow.recipe,
        splits=kubeflow.input("splits"),
    output:
        update(RESULTS / "{dataset}/mlpipeline-ui-metadata.json"),
    log:
        LOGS / "write_kubeflow/{dataset}.log",
    wildcard_constraints:
        dataset=DATASETS,
    localrule: True
    conda:
        kubeflow.environment
    threads: kubeflow.threads
    resources:
        mem_mb=kubeflow.mem_mb,
        runtime=kubeflow.runtime,
    params:
        script=kubeflow.script,
        title=kubeflow.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --output {output:q} --log {log:q} --threads {threads}"

elsewhere = kiln.jobs("write_kubeflow_elsewhere")


rule write_kubeflow_elsewhere:
    """The same, at the path that a dataset's `kubeflow` gives."""
    input:
        recipe=elsewhere.recipe,
        splits=elsewhere.input("splits"),
    output:
        update("{metadata}"),
    log:
        LOGS / "write_kubeflow_elsewhere/at-{metadata}.log",
    wildcard_constraints:
        metadata=kiln.paths.kubeflow_files,
    localrule: True
    conda:
        elsewhere.environment
    threads: elsewhere.threads
    resources:
        mem_mb=elsewhere.mem_mb,
        runtime=elsewhere.runtime,
    params:
        script=elsewhere.script,
        title=elsewhere.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --output {output:q} --log {log:q} --threads {threads}"


reporting = kiln.jobs("write_report")


rule write_report:
    """Put all datasets, figures and findings on one page."""
    input:
        recipe=reporting.recipe,
        splits=reporting.input("splits"),
        figures=reporting.input("figures"),
        audits=reporting.input("audits"),
    output:
        update(RESULTS / "report.html"),
    log:
        LOGS / "write_report.log",
    conda:
        reporting.environment
    threads: reporting.threads
    resources:
        mem_mb=reporting.mem_mb,
        runtime=reporting.runtime,
    params:
        script=reporting.script,
        title=reporting.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --output {output:q} --log {log:q} --threads {threads}"
