"""Thin command-line layers over the Python calls of this package."""
