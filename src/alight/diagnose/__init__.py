"""From a job's log and what Slurm recorded to the cause of its failure."""
