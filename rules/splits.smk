# From a source to published splits. A small split is one job of build_split; a big one is first
# scanned, and written in ranges. `update` keeps the last good file when a job fails.

scanning = kiln.jobs("scan_source")


rule scan_source:
    """List a source's samples, and settle which split each goes to."""
    input:
        recipe=scanning.recipe,
        source=scanning.input("source"),
        datasets=scanning.input("datasets"),
        downloads=scanning.input("downloads"),
    output:
        touch(RESULTS / "{dataset}/.work/scan_source/{scan}.done"),
    log:
        LOGS / "scan_source/{dataset}/{scan}.log",
    wildcard_constraints:
        dataset=DATASETS,
    group:
        scanning.group
    conda:
        scanning.environment
    threads: scanning.threads
    resources:
        mem_mb=scanning.mem_mb,
        runtime=scanning.runtime,
        in_group=scanning.in_group,
    params:
        script=scanning.script,
        title=scanning.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"


sharding = kiln.jobs("write_shards")


rule write_shards:
    """Write one range of a big split's shards."""
    input:
        recipe=sharding.recipe,
        source=sharding.input("source"),
        downloads=sharding.input("downloads"),
        scan=sharding.input("scan"),
        first_format=sharding.input("first_format"),
    output:
        touch(RESULTS / "{dataset}/.work/write_shards/{split}.{format}.{range}.done"),
    log:
        LOGS / "write_shards/{dataset}/{split}.{format}.{range}.log",
    wildcard_constraints:
        dataset=DATASETS,
        format=FORMATS,
    conda:
        sharding.environment
    threads: sharding.threads
    resources:
        mem_mb=sharding.mem_mb,
        runtime=sharding.runtime,
    params:
        script=sharding.script,
        title=sharding.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --output {output:q} --log {log:q} --threads {threads}"


building = kiln.jobs("build_split")


rule build_split:
    """Publish a split in one format, together with the built splits of its pool."""
    input:
        recipe=building.recipe,
        source=building.input("source"),
        datasets=building.input("datasets"),
        downloads=building.input("downloads"),
        scan=building.input("scan"),
        shards=building.input("shards"),
        first_format=building.input("first_format"),
    output:
        update(RESULTS / "{dataset}/splits/{split}.{format}.json"),
    log:
        LOGS / "build_split/{dataset}/{split}.{format}.log",
    wildcard_constraints:
        dataset=DATASETS,
        format=FORMATS,
    group:
        building.group
    conda:
        building.environment
    threads: building.threads
    resources:
        mem_mb=building.mem_mb,
        runtime=building.runtime,
        in_group=building.in_group,
    params:
        script=building.script,
        title=building.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --output {output:q} --log {log:q} --threads {threads}"


describing = kiln.jobs("describe_config")


rule describe_config:
    """List a config's fields, and its splits in all formats."""
    input:
        recipe=describing.recipe,
        splits=describing.input("splits"),
    output:
        update(RESULTS / "{dataset}/configs/{config}.json"),
    log:
        LOGS / "describe_config/{dataset}/{config}.log",
    wildcard_constraints:
        dataset=DATASETS,
    localrule: True
    conda:
        describing.environment
    threads: describing.threads
    resources:
        mem_mb=describing.mem_mb,
        runtime=describing.runtime,
    params:
        script=describing.script,
        title=describing.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --output {output:q} --log {log:q} --threads {threads}"
