"""From a request to a job script. Nothing here has side effects."""
