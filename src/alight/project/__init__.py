"""The user's project: its settings, its code and its snapshot."""
