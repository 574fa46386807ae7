# Snakemake reads this profile by itself, and lets it override any other, key by key.
__use_yte__: true
__definitions__:
  - import os, sys
  - from datakiln.core.system.machine import cores

# A cluster's jobs must not be capped at the login node's cores.
?if "SNAKEMAKE_PROFILE" not in os.environ and not any(a.startswith("--profile") for a in sys.argv):
  cores: ?cores()

keep-going: true
scheduler: greedy
scheduler-subsample: 50

# datakiln has its own locks and manifests, which stay true after kill -9.
nolock: true
rerun-incomplete: true

# Recipes tell Snakemake what is stale.
rerun-triggers: [mtime]
