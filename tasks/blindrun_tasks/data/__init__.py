"""Loading ground truth and predictions, aligning them by id, and the result types of scoring."""
