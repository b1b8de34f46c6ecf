"""What the two networks share: random changes to samples, the training loop, and their base class."""
