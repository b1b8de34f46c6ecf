"""The three methods that the HATS paper compares with: HOTS, H-First and a Gabor SNN."""
