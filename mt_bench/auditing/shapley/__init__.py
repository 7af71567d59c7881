"""Shapley values against one typical row: by sampling orders for any model, and faster for the blend's members."""
