- id: alight-check
  name: alight check
  description: Find the faults in Slurm batch scripts.
  entry: alight check --batch-only
  language: python
  files: \.(sbatch|slurm|slrm|sl|job|sub|batch|sh|bash)$
