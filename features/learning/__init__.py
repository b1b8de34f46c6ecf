"""What the methods share: batches of samples, rows of features, the SVM and the training loop."""
