# The rules that do the work. They differ only in their script, and in where they may run.
# Each job's order, which the plan wrote, gives its tasks, its slice of the config and its size.

ON_THE_LOGIN_NODE = [
    "fetch_input",
    "check_audit",
    "write_kubeflow",
    "write_croissant",
    "prune_dataset",
    "refuse_dataset",
]
ON_ANY_NODE = [
    "prepare_input",
    "build_dataset",
    "scan_source",
    "write_shards",
    "build_split",
    "draw_figure",
    "draw_catalog",
    "audit_dataset",
    "write_report",
    "verify_dataset",
]

for step in ON_THE_LOGIN_NODE + ON_ANY_NODE:

    rule:
        name:
            step
        input:
            kiln.value(step, "after"),
        output:
            kiln.receipt(step),
        log:
            kiln.log(step),
        conda:
            kiln.environment(step)
        threads: kiln.value(step, "threads")
        resources:
            mem_mb=kiln.growing(step, "mem_mb"),
            runtime=kiln.growing(step, "runtime"),
        params:
            command=kiln.command(step),
            title=kiln.value(step, "title"),
        message:
            "{rule}: {params.title}"
        shell:
            "{params.command:q} {output:q} {log:q} {threads}"

    if step in ON_THE_LOGIN_NODE:
        workflow.localrules(step)
