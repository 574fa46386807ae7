# What a source needs before it can be read. The data itself goes to downloads_dir.


use rule _job as fetch_input with:
    """Download what a source or a step reads. It runs on the login node."""
    input:
        planned("fetch_input"),
    output:
        touch(RESULTS / "{dataset}/.work/fetch_input/{prerequisite}.done"),
    log:
        LOGS / "fetch_input/{dataset}/{prerequisite}.log",
    localrule: True


use rule _job as prepare_input with:
    """Turn downloads into what a source reads, as a TFDS builder does."""
    input:
        planned("prepare_input", downloads=rules.fetch_input.output),
    output:
        touch(RESULTS / "{dataset}/.work/prepare_input/{prerequisite}.done"),
    log:
        LOGS / "prepare_input/{dataset}/{prerequisite}.log",
    benchmark:
        BENCHMARKS / "prepare_input/{dataset}/{prerequisite}.tsv"


checkpoint await_splits:
    """Plan the rest of a dataset whose source shows its splits only once it is prepared."""
    input:
        planned(
            "await_splits",
            downloads=rules.fetch_input.output,
            prepared=rules.prepare_input.output,
        ),
    output:
        touch(RESULTS / "{dataset}/.work/await_splits/splits.done"),
    log:
        LOGS / "await_splits/{dataset}.log",
    wildcard_constraints:
        dataset=DATASETS,
    localrule: True
    message:
        "{rule}: {wildcards.dataset} is prepared, so its splits can be planned"
