"""Every known fault, by subject. `catalog` puts them in order."""
