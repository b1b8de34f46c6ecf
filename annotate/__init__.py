"""From recordings to a reviewed dataset: detectors, proposals, the project, review and export."""
