# From a source to published splits. A small split is one job of build_split; a big one is first
# scanned, and written in ranges. `update` keeps the last good file when a job fails.

scanning = kiln.jobs("scan_part")


rule scan_part:
    """Hash and parse one range of a big source's files."""
    input:
        recipe=scanning.recipe,
        source=scanning.input("source"),
        datasets=scanning.input("datasets"),
    output:
        touch(RESULTS / "{dataset}/.work/scan_part/{scan}.{range}.done"),
    log:
        LOGS / "scan_part/{dataset}/{scan}.{range}.log",
    wildcard_constraints:
        dataset=DATASETS,
    conda:
        scanning.environment
    threads: scanning.threads
    resources:
        mem_mb=scanning.mem_mb,
        runtime=scanning.runtime,
    params:
        script=scanning.script,
        title=scanning.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"


merging = kiln.jobs("merge_parts")


rule merge_parts:
    """Settle a source's fields and classes, so that filters can run in many jobs."""
    input:
        recipe=merging.recipe,
        source=merging.input("source"),
        datasets=merging.input("datasets"),
        downloads=merging.input("downloads"),
        parts=merging.input("parts"),
    output:
        touch(RESULTS / "{dataset}/.work/merge_parts/{scan}.done"),
    log:
        LOGS / "merge_parts/{dataset}/{scan}.log",
    wildcard_constraints:
        dataset=DATASETS,
    group:
        merging.group
    conda:
        merging.environment
    threads: merging.threads
    resources:
        mem_mb=merging.mem_mb,
        runtime=merging.runtime,
        in_group=merging.in_group,
    params:
        script=merging.script,
        title=merging.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"


filtering = kiln.jobs("filter_rows")


rule filter_rows:
    """Run the filters on one range of a big source's rows."""
    input:
        recipe=filtering.recipe,
        source=filtering.input("source"),
        datasets=filtering.input("datasets"),
        merged=filtering.input("merged"),
    output:
        touch(RESULTS / "{dataset}/.work/filter_rows/{scan}.{range}.done"),
    log:
        LOGS / "filter_rows/{dataset}/{scan}.{range}.log",
    wildcard_constraints:
        dataset=DATASETS,
    conda:
        filtering.environment
    threads: filtering.threads
    resources:
        mem_mb=filtering.mem_mb,
        runtime=filtering.runtime,
    params:
        script=filtering.script,
        title=filtering.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --log {log:q} --threads {threads}"


assigning = kiln.jobs("assign_splits")


rule assign_splits:
    """Settle which split each sample goes to, and its place there."""
    input:
        recipe=assigning.recipe,
        source=assigning.input("source"),
        datasets=assigning.input("datasets"),
        downloads=assigning.input("downloads"),
        parts=assigning.input("parts"),
        filtered=assigning.input("filtered"),
    output:
        touch(RESULTS / "{dataset}/.work/assign_splits/{scan}.done"),
    log:
        LOGS / "assign_splits/{dataset}/{scan}.log",
    wildcard_constraints:
        dataset=DATASETS,
    group:
        assigning.group
    conda:
        assigning.environment
    threads: assigning.threads
    resources:
        mem_mb=assigning.mem_mb,
        runtime=assigning.runtime,
        in_group=assigning.in_group,
    params:
        script=assigning.script,
        title=assigning.title,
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
