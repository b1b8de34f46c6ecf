"""A small convolutional network on pictures of the events."""
