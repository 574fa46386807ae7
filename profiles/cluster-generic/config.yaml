# DATAKILN_CLUSTER=pbs datakiln build --profile cluster-generic    (or lsf, or sge)
#
# Export DATAKILN_SUBMIT_OPTIONS for a queue or an account, as in "-q short -A lab".
__use_yte__: true
__definitions__:
  - import os, shlex, sys
  - from datakiln.core.packaged import WORKFLOW
  - cluster = os.environ.get("DATAKILN_CLUSTER")
  - cluster in ("pbs", "lsf", "sge") or sys.exit("Set DATAKILN_CLUSTER to pbs, lsf or sge.")
  - queue = shlex.join(["sh", str(WORKFLOW / "profiles/cluster-generic/queue.sh"), cluster])

executor: cluster-generic
jobs: 100
local-cores: 2
retries: 2
latency-wait: 60
default-resources: [runtime=60, mem_mb=2000]  # for rules of your own

cluster-generic-submit-cmd: ?queue + " submit {threads} {resources.mem_mb} {resources.runtime}"
cluster-generic-status-cmd: ?queue + " status"
cluster-generic-cancel-cmd: ?"bkill" if cluster == "lsf" else "qdel"
