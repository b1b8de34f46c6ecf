"""From frames, or from a file of boxes, to the objects of a scene."""
