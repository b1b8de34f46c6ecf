"""Convolutional networks on pictures of the events: a small one of our own, and a pre-trained ResNet-18."""
