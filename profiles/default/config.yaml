# Snakemake reads this profile by itself, and would let it override any other. So it leaves out
# each key that another profile of the command sets.
__use_yte__: true
__definitions__:
  - import sys
  - from snakemake.cli import get_profile_dir
  - from snakemake.profiles import ProfileConfigFileParser
  - from datakiln.core.system.machine import cores
  - from datakiln.workflow.profiles import settings_of_user
  - |
    def read(name):
        if not (found := get_profile_dir(name)):
            return {}
        with open(found[1]) as file:
            return ProfileConfigFileParser().parse(file)
  - theirs = settings_of_user(sys.argv[1:], read)

# A cluster's jobs must not be capped at the login node's cores.
?if theirs.get("executor", "local") in ("local", "dryrun", "touch") and not {"cores", "jobs"} & set(theirs):
  cores: ?cores()

# A line for each job. Snakemake allows one logger on the terminal.
?if "logger" not in theirs:
  logger: [datakiln]

?if "keep-going" not in theirs:
  keep-going: true
?if "scheduler" not in theirs:
  scheduler: greedy
?if "scheduler-subsample" not in theirs:
  scheduler-subsample: 50

# datakiln has its own locks and manifests, which stay true after kill -9.
?if "nolock" not in theirs:
  nolock: true
?if "rerun-incomplete" not in theirs:
  rerun-incomplete: true

# Job files tell Snakemake what is stale.
?if "rerun-triggers" not in theirs:
  rerun-triggers: [mtime]
