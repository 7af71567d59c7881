"""What any fitted predictor does with its constraints: violation tables and response curves."""
