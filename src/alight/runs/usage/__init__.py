"""What a run used of what it held, what that cost, and what would have been enough."""
