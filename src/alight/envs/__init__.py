"""Choose, build, pack, enter and verify the Python environment of a job."""
