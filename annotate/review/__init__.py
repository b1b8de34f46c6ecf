"""Checking samples: the ordered queue, the blind audit, box editing, and the page that serves them."""
