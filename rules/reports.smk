# Audits, metadata and the report, all made from built splits.


use rule _job as sign_shards with:
    """Reduce one range of a big dataset's shards to what the audit compares."""
    input:
        planned("sign_shards", splits=rules.build_split.output, downloads=rules.fetch_input.output),
    output:
        touch(RESULTS / "{dataset}/.work/sign_shards/{range}.done"),
    log:
        LOGS / "sign_shards/{dataset}/{range}.log",
    benchmark:
        BENCHMARKS / "sign_shards/{dataset}/{range}.tsv"


use rule _job as audit_dataset with:
    """Look for leaks between splits, duplicates and trouble with classes."""
    input:
        planned(
            "audit_dataset",
            splits=rules.build_split.output,
            downloads=rules.fetch_input.output,
            signatures=rules.sign_shards.output,
        ),
    output:
        report(update(RESULTS / "{dataset}/audit.json"), category="Audits"),
    log:
        LOGS / "audit_dataset/{dataset}.log",
    benchmark:
        BENCHMARKS / "audit_dataset/{dataset}.tsv"


use rule _job as check_audit with:
    """Fail while the audit has a finding that `audit.fail_on` names."""
    input:
        planned("check_audit", audit=rules.audit_dataset.output),
    output:
        touch(RESULTS / "{dataset}/audit.passed"),
    log:
        LOGS / "check_audit/{dataset}.log",
    localrule: True


use rule _job as write_croissant with:
    """Describe a dataset's files and fields as Croissant metadata."""
    input:
        planned(
            "write_croissant",
            splits=rules.build_split.output,
            pruned=rules.prune_dataset.output,
        ),
    output:
        update(RESULTS / "{dataset}/croissant.json"),
    log:
        LOGS / "write_croissant/{dataset}.log",
    localrule: True


use rule _job as write_kubeflow with:
    """Give Kubeflow Pipelines a dataset's folder and class counts."""
    input:
        planned("write_kubeflow", splits=rules.build_split.output),
    output:
        update(RESULTS / "{dataset}/mlpipeline-ui-metadata.json"),
    log:
        LOGS / "write_kubeflow/{dataset}.log",
    localrule: True


use rule _job as write_kubeflow_elsewhere with:
    """The same, at the path that a dataset's `kubeflow` gives."""
    input:
        planned("write_kubeflow_elsewhere", splits=rules.build_split.output),
    output:
        update("{metadata}"),
    log:
        LOGS / "write_kubeflow_elsewhere/at-{metadata}.log",
    localrule: True


use rule _job as write_report with:
    """Put all datasets, figures and findings on one page."""
    input:
        planned(
            "write_report",
            splits=rules.build_split.output,
            figures=rules.draw_figure.output,
            catalog=rules.draw_catalog.output,
            audits=rules.audit_dataset.output,
        ),
    output:
        update(RESULTS / "report.html"),
    log:
        LOGS / "write_report.log",
