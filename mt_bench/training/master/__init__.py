"""The master step: the targets nearest to the labels and the predictions that obey the constraints."""
