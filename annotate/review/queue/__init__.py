"""What to review next: the views, their pages, and the order that is learnt from the decisions."""
