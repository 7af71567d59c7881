"""The compiled training loop that the other networks share."""
