# Rules that only mark a point in the run.


# Some sources show their configs and splits only once they are prepared.
checkpoint await_splits:
    input:
        kiln.value("resume_plan", "after"),
    output:
        touch(kiln.receipt("await_splits")),
    log:
        kiln.log("await_splits"),
    localrule: True
    message:
        "{rule}: prepared, so its splits can be planned"


rule resume_plan:
    input:
        kiln.resumed,
    output:
        touch(kiln.receipt("resume_plan")),
    log:
        kiln.log("resume_plan"),
    localrule: True
    message:
        "{rule}: done"


# Behind `ready`, for workflows that use this one as a module.
rule mark_ready:
    input:
        kiln.marker_inputs,
    output:
        touch(".snakemake/datakiln/ready/{marker}.ready"),
    log:
        ".snakemake/datakiln/ready/{marker}.log",
    localrule: True
    message:
        "{rule}: the data is up to date"
