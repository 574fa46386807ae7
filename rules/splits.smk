# From a source to published splits. A small split is one job of build_split; a big one is first
# scanned, and written in ranges. `update` keeps the last good file when a job fails.
# In a path, {scan} names the source's splits that are read together, and {range} is as in 2-of-8.


use rule _job as scan_part with:
    """Hash and parse one range of a big source's files."""
    input:
        planned("scan_part", source=made_by_user_rules, datasets=other_datasets),
    output:
        touch(RESULTS / "{dataset}/.work/scan_part/{scan}.{range}.done"),
    log:
        LOGS / "scan_part/{dataset}/{scan}.{range}.log",
    benchmark:
        BENCHMARKS / "scan_part/{dataset}/{scan}.{range}.tsv"


use rule _job as merge_parts with:
    """Settle a source's fields and classes, so that filters can run in many jobs."""
    input:
        planned(
            "merge_parts",
            source=made_by_user_rules,
            datasets=other_datasets,
            downloads=rules.fetch_input.output,
            prepared=rules.prepare_input.output,
            parts=rules.scan_part.output,
        ),
    output:
        touch(RESULTS / "{dataset}/.work/merge_parts/{scan}.done"),
    log:
        LOGS / "merge_parts/{dataset}/{scan}.log",
    benchmark:
        BENCHMARKS / "merge_parts/{dataset}/{scan}.tsv"
    group:
        kiln.jobs.group("merge_parts")


use rule _job as filter_rows with:
    """Run the filters on one range of a big source's rows."""
    input:
        planned(
            "filter_rows",
            source=made_by_user_rules,
            datasets=other_datasets,
            merged=rules.merge_parts.output,
        ),
    output:
        touch(RESULTS / "{dataset}/.work/filter_rows/{scan}.{range}.done"),
    log:
        LOGS / "filter_rows/{dataset}/{scan}.{range}.log",
    benchmark:
        BENCHMARKS / "filter_rows/{dataset}/{scan}.{range}.tsv"


use rule _job as assign_splits with:
    """Settle which split each sample goes to, and its position there."""
    input:
        planned(
            "assign_splits",
            source=made_by_user_rules,
            datasets=other_datasets,
            downloads=rules.fetch_input.output,
            prepared=rules.prepare_input.output,
            parts=rules.scan_part.output,
            filtered=rules.filter_rows.output,
        ),
    output:
        touch(RESULTS / "{dataset}/.work/assign_splits/{scan}.done"),
    log:
        LOGS / "assign_splits/{dataset}/{scan}.log",
    benchmark:
        BENCHMARKS / "assign_splits/{dataset}/{scan}.tsv"
    group:
        kiln.jobs.group("assign_splits")


use rule _job as write_shards with:
    """Write one range of a big split's shards."""
    input:
        planned(
            "write_shards",
            source=made_by_user_rules,
            first_format=first_format,
            downloads=rules.fetch_input.output,
            prepared=rules.prepare_input.output,
            scan=rules.assign_splits.output,
        ),
    output:
        touch(RESULTS / "{dataset}/.work/write_shards/{split}.{format}.{range}.done"),
    log:
        LOGS / "write_shards/{dataset}/{split}.{format}.{range}.log",
    benchmark:
        BENCHMARKS / "write_shards/{dataset}/{split}.{format}.{range}.tsv"


use rule _job as build_split with:
    """Publish a split in one format, and any built split carved from the same samples."""
    input:
        planned(
            "build_split",
            source=made_by_user_rules,
            datasets=other_datasets,
            first_format=first_format,
            downloads=rules.fetch_input.output,
            prepared=rules.prepare_input.output,
            scan=rules.assign_splits.output,
            shards=rules.write_shards.output,
        ),
    output:
        update(RESULTS / "{dataset}/splits/{split}.{format}.json"),
    log:
        LOGS / "build_split/{dataset}/{split}.{format}.log",
    benchmark:
        BENCHMARKS / "build_split/{dataset}/{split}.{format}.tsv"
    group:
        kiln.jobs.group("build_split")


use rule _job as describe_config with:
    """List a config's fields, and its splits in all formats."""
    input:
        planned("describe_config", splits=rules.build_split.output),
    output:
        update(RESULTS / "{dataset}/configs/{config}.json"),
    log:
        LOGS / "describe_config/{dataset}/{config}.log",
    localrule: True


use rule _job as describe_fold with:
    """Write the file that stands for one fold of train, for the user's rules to depend on."""
    input:
        planned("describe_fold", splits=rules.build_split.output),
    output:
        update(RESULTS / "{dataset}/folds/{fold}.json"),
    log:
        LOGS / "describe_fold/{dataset}/{fold}.log",
    localrule: True
