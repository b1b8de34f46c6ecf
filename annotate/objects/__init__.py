"""Objects as people correct them: the reviewed scene, the edits that make it, and the samples that follow from it."""
