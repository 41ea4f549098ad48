"""Runs: their records, submission, state and logs."""
