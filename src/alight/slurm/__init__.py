"""The only code that runs Slurm's commands or knows their formats."""
