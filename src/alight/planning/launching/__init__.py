"""How each launcher and framework starts its processes."""
