# One PNG for each config of a dataset, and one for each dataset of the TFDS catalogue.

drawing = kiln.jobs("draw_figure")


rule draw_figure:
    """Draw a config's samples, its class balance and its fields."""
    input:
        recipe=drawing.recipe,
        splits=drawing.input("splits"),
    output:
        figure(FIGURES / "{figure}.png", "Datasets"),
    log:
        LOGS / "draw_figure/{figure}.log",
    wildcard_constraints:
        figure=f"{DATASETS}(?:-[^/]+)?",
    group:
        drawing.group
    conda:
        drawing.environment
    threads: drawing.threads
    resources:
        mem_mb=drawing.mem_mb,
        runtime=drawing.runtime,
        in_group=drawing.in_group,
    params:
        script=drawing.script,
        title=drawing.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --output {output:q} --log {log:q} --threads {threads}"


cataloguing = kiln.jobs("draw_catalog")


rule draw_catalog:
    """Draw a dataset that TensorFlow Datasets has already prepared."""
    input:
        recipe=cataloguing.recipe,
    output:
        figure(FIGURES / "tfds/{name}.png", "TFDS catalogue"),
    log:
        LOGS / "draw_catalog/{name}.log",
    wildcard_constraints:
        name="[^/]+",
    group:
        cataloguing.group
    conda:
        cataloguing.environment
    threads: cataloguing.threads
    resources:
        mem_mb=cataloguing.mem_mb,
        runtime=cataloguing.runtime,
        in_group=cataloguing.in_group,
    params:
        script=cataloguing.script,
        title=cataloguing.title,
    message:
        "{rule}: {params.title}"
    shell:
        "{params.script:q} --recipe {input.recipe:q} --output {output:q} --log {log:q} --threads {threads}"
