"""`alight doctor`: is this cluster, and this account on it, ready for a job?"""
