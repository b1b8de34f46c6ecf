"""Taking a recording's events and frames into a project."""
