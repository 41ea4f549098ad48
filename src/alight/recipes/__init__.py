"""Complete small projects for `alight new`. They never import alight."""
