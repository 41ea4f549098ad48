"""Resolve and install packages, in the base's own Python: standard library only, 3.8 and later.

It is copied beside each build, which may run in a container or on another architecture.
"""
