"""What is known about each cluster: profiles, detection, live facts, billing and quota."""
