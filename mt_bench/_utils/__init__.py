"""Plumbing that knows nothing of models: files, databases, the terminal, interrupts, plug-ins and statistics."""
