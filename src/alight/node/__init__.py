"""Code that runs inside the job: standard library only, Python 3.8 or later."""
