"""Run a command on a login node through OpenSSH, and move files there and back."""
