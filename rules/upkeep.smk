# Removing and verifying what is built, and failing for what cannot be.


use rule _job as prune_dataset with:
    """Remove the splits, configs and formats that a dataset no longer declares."""
    input:
        planned("prune_dataset", splits=rules.build_split.output),
    output:
        touch(RESULTS / "{dataset}/.work/prune_dataset/pruned.done"),
    log:
        LOGS / "prune_dataset/{dataset}.log",
    localrule: True


use rule _job as verify_dataset with:
    """Hash every shard of a dataset, and fail on damage."""
    input:
        planned("verify_dataset"),
    output:
        touch(STATE / "verify_dataset/{folder}.done"),
    log:
        LOGS / "verify_dataset/{folder}.log",


use rule _job as refuse_dataset with:
    """Fail in place of a job that cannot be planned, so that the other datasets still build."""
    input:
        planned("refuse_dataset"),
    output:
        touch(STATE / "refuse_dataset/{reason}.done"),
    log:
        LOGS / "refuse_dataset/{reason}.log",
    localrule: True
