"""Speed measurements and the reference results. Run them from the checkout, through make."""
