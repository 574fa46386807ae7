# snakemake --profile profiles/slurm, or datakiln build --profile slurm
#
# Export SBATCH_PARTITION and SBATCH_ACCOUNT if the cluster's defaults do not suit.
__use_yte__: true
__definitions__:
  - import os, subprocess
  - |
    def has_accounting():
        return "accounting_storage/slurmdbd" in subprocess.getoutput("scontrol show config")

executor: slurm
jobs: 100
local-cores: 2
retries: 2
latency-wait: 60
slurm-init-seconds-before-status-checks: 10

?if has_accounting():
  slurm-status-command: sacct
?else:
  slurm-status-command: squeue

?if "SBATCH_PARTITION" in os.environ or "SBATCH_ACCOUNT" in os.environ:
  default-resources:
    ?for name in ("partition", "account"):
      ?if f"SBATCH_{name.upper()}" in os.environ:
        ?f"slurm_{name}": ?repr(os.environ[f"SBATCH_{name.upper()}"])
