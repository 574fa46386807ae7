# The targets beside `all` and `all_figures`. None has a command. `ready` gives a target's files,
# which are the outputs of these rules:
#
#   <dataset>_<split>        build_split
#   <dataset>, all           build_split, describe_*, draw_*, audit_dataset, check_audit,
#                            write_croissant and write_kubeflow*, as far as the config asks for them
#   all_figures              draw_figure, draw_catalog
#   fetch, fetch_<dataset>   fetch_input
#   report                   write_report
#   verify                   verify_dataset


rule fetch:
    """Only the downloads."""
    input:
        ready("fetch"),


rule report:
    """report.html, with all that it shows."""
    input:
        ready("report"),


rule verify:
    """Hash every shard that is built."""
    input:
        ready("verify"),


# <dataset>, <dataset>_<split> and fetch_<dataset>
for target in kiln.names():

    rule:
        name:
            target
        input:
            ready(target),


# A folder is a `log` here, since Snakemake deletes an `output` when its job starts or fails.
rule path_target:
    """Make a split's folder, a folder above it, or any path to our files a target and an input."""
    input:
        kiln.path_target,
    log:
        "{path}",
    wildcard_constraints:
        path=kiln.other_targets(),
    params:
        path=kiln.check_path,
    message:
        "{rule}: {params.path}"
