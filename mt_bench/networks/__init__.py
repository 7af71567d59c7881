"""The TensorFlow models and the one compiled training loop that they share."""
