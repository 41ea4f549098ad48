"""Run Python functions as jobs, behind the `concurrent.futures` interface."""
