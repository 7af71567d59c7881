"""How models are trained: the loops, the master step of Moving Targets, inner folds, and the wrappers around them."""
