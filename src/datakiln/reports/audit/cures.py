"""Names the option that removes the copies of a finding."""

from datakiln.config import DatasetSpec
from datakiln.core.schema import Json

_EXCLUDE = "list the samples under `exclude`; the report gives the lines"


def cure(finding: Json, spec: DatasetSpec) -> str:
    if finding["check"] == "suspect_labels":
        return "Go through them in the report, most doubtful first, and save a file for `relabel`"
    if finding["check"] == "label_conflicts":
        return f"Correct the labels with `relabel`, or {_EXCLUDE}"
    near, splits = finding["match"] == "near", set(finding["splits"])
    mix = getattr(spec.source, "mix", None)
    if finding["check"] == "duplicates" and not near and mix and mix.total and "train" in splits:
        return "`mix` repeats small datasets to reach its `total`: lower that to have none"
    holdout = spec.holdout
    from_train = {"train", *(holdout.sizes if holdout else ())}
    options = []
    # `dedupe` takes samples out of the source's train, before the holdout divides it.
    if splits & from_train and not (spec.dedupe == "near" if near else spec.dedupe):
        options.append("`dedupe: near`" if near else "`dedupe: true`")
    # By default a holdout keeps exact copies together, so only a step can have made those.
    parts_them = holdout and (holdout.copies != "together" if near else holdout.copies == "apart")
    are_folds = finding["check"] == "leakage" and len(splits) == 1
    if (are_folds or len(splits & from_train) == 2) and holdout and parts_them and not holdout.by:
        options.append("`holdout: {copies: together}`")
    return f"Set {' or '.join(options)}" if options else f"To remove them, {_EXCLUDE}"
