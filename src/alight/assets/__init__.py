"""Models and data that a job will load: find them, download them, prove them."""
