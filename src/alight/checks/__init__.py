"""Rules shared by `run` and `check`, and the reader of sbatch scripts."""
