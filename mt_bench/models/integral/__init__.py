"""Networks that integrate a positive network."""
